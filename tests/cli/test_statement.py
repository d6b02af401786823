"""`edge-agent statement`, against a direct calculation on a simulated month."""

import json
import subprocess
import sys
from dataclasses import replace
from datetime import date
from html.parser import HTMLParser

import numpy as np
import pytest

from edge_agent.core.times import DAY, HOUR, MINUTE, format_time, parse_time
from edge_agent.history import database, journal
from edge_agent.history.exclusions import LOAD_FAULT
from edge_agent.history.journal import PastAlert
from edge_agent.history.store import History
from edge_agent.simulator.lit import LAMP_KW, lit_greenhouse
from edge_agent.site import load_site
from edge_agent.statement.months import month_statement
from edge_agent.statement.page import render
from edge_agent.table import Table
from edge_agent.tariff.calendar import local_date
from tests.support import invoke

ZONE, STEP = "Europe/Madrid", 5 * MINUTE
OCTOBER, NOVEMBER = parse_time("2025-10-01", ZONE), parse_time("2025-11-01", ZONE)
LOST, EXCLUDED = OCTOBER + 3 * DAY + HOUR, OCTOBER + 9 * DAY
HOSTILE = "<script>alert(1)</script> {{ 7*7 }}"
SITE = f"""
site = {{ name = "north", timezone = "Europe/Madrid" }}
mqtt.url = "mqtt://127.0.0.1"
sensors.power_kw.mqtt.topic = "power"
sensors.lamps_east = {{ mqtt.topic = "east", label = "{HOSTILE}" }}
sensors.lamps_west.mqtt.topic = "west"
"""
TARIFF = """
plans.spot.file = "prices.csv"
[tariff]
meter = "power_kw"
limit = 18
price = "spot"
export_price = 0.04
demand_charge = 9.5
currency = "<b>EUR"
"""


@pytest.fixture(scope="module")
def table():
    table = lit_greenhouse(42, start=OCTOBER - 10 * DAY, step=STEP).between(end=NOVEMBER)
    table.columns["power_kw"][(table.times >= LOST) & (table.times < LOST + 2 * HOUR)] = np.nan
    return replace(table, zone=ZONE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("statement")
    (folder / "site.toml").write_text(SITE + TARIFF)
    (folder / "plain.toml").write_text(SITE)
    hours = zip(table.times[::12], table.columns["price"][::12], strict=True)
    (folder / "prices.csv").write_text("time,spot\n" + "".join(f"{format_time(at)},{price}\n" for at, price in hours))
    with History(folder / "state") as history:
        history.add(table.select(["power_kw", *LAMP_KW]))
        history.exclude(EXCLUDED, EXCLUDED + HOUR, ["power_kw"])
    db = database.open_state(folder / "state")
    with database.transaction(db, writing=True):
        for sensor in LAMP_KW:
            journal.begin_alert(db, PastAlert("sensor_dead", sensor, LOST, LOST + HOUR, "No lamps_east <img src=x>"))
        journal.begin_alert(db, PastAlert("peak_likely", "", OCTOBER - 2 * HOUR, OCTOBER - HOUR, "Last month's."))
    db.close()
    return folder


@pytest.fixture(scope="module")
def statement(folder):
    result = invoke("statement", "-c", folder / "site.toml", "--json", "--out", folder / "page.html")
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def counted(table):
    month = table.between(OCTOBER)
    is_excluded = (month.times >= EXCLUDED) & (month.times < EXCLUDED + HOUR)
    return month.rows(np.isfinite(month.columns["power_kw"]) & ~is_excluded)


def cost_of(rows, kw):
    return (kw * np.where(rows.columns["power_kw"] < 0, 0.04, rows.columns["price"])).sum() * STEP / HOUR


def test_days_equal_a_direct_calculation(statement, counted):
    assert statement["month"] == "2025-10"
    assert [day["hours"] for day in statement["days"]] == [24] * 25 + [25] + [24] * 5
    for day, number in zip(statement["days"], np.unique(counted.days()), strict=True):
        rows = counted.rows(counted.days() == number)
        kw = rows.columns["power_kw"]
        assert (day["kwh"], day["cost"]) == pytest.approx((kw.clip(0).sum() / 12, cost_of(rows, kw)), abs=1e-3)
    assert statement["export_kwh"] > 0
    assert statement["total"] == pytest.approx(
        sum(day["cost"] for day in statement["days"]) + 9.5 * statement["peak"]["kw"], abs=0.01
    )


def test_loads_and_the_rest_add_up_to_the_meter(statement, counted):
    loads = statement["loads"]

    for name, kw in LAMP_KW.items():
        drawn = loads[name]["kw"] * counted.columns[name]
        assert loads[name]["kw"] == pytest.approx(kw, rel=0.1)
        assert (loads[name]["kwh"], loads[name]["cost"]) == pytest.approx((drawn.sum() / 12, cost_of(counted, drawn)))
    whole = sum(load["kwh"] for load in loads.values()) + statement["other_kwh"]
    assert whole == pytest.approx(counted.columns["power_kw"].sum() / 12)


def test_the_peak_and_what_ran_in_it(statement, counted):
    means = counted.columns["power_kw"].clip(0).reshape(-1, 3).mean(axis=1)
    block, peak = counted.rows(slice(3 * means.argmax(), 3 * means.argmax() + 3)), statement["peak"]

    assert (peak["kw"], parse_time(peak["start"])) == (pytest.approx(means.max(), abs=1e-3), block.times[0])
    assert statement["blocks_over_limit"] == (means.round(4) > 18).sum()
    assert {name: load["kw"] for name, load in peak["loads"].items()} == pytest.approx(
        {name: statement["loads"][name]["kw"] * block.columns[name].mean() for name in LAMP_KW}, abs=1e-3
    )


def test_gaps_alerts_and_the_month_before(statement, table):
    gaps = [(gap["start"], gap["hours"], gap["reason"]) for gap in statement["gaps"]]
    before = table.between(end=OCTOBER).columns["power_kw"].clip(0)

    assert gaps == [("2025-10-04T01:00:00+02:00", 2, "missing"), ("2025-10-10T00:00:00+02:00", 1, "excluded")]
    assert [(alert["about"], alert["hours"]) for alert in statement["alerts"]] == [([HOSTILE, "Lamps west"], 1)]
    assert statement["before"]["missing_hours"] == 20 * 24
    assert statement["before"]["kwh_a_day"] == pytest.approx(before.mean() * 24)


def test_users_text_stays_text(statement, folder):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, keys: tags.extend([tag, *dict(keys)]), texts.append
    parser.feed((folder / "page.html").read_text())

    assert not {"script", "img", "link", "src", "href"} & set(tags)
    for words in HOSTILE, f"{statement['total']:,.2f}\xa0<b>EUR", "4 Oct, 01:00 to 03:00", "2 hours with no reading":
        assert words in "".join(texts)


def test_a_site_with_no_tariff_has_kwh_and_no_cost(folder, statement):
    found = month_statement(load_site(folder / "plain.toml"), date(2025, 10, 1), NOVEMBER)

    assert (found["kwh"], found["before"]["kwh"]) == (statement["kwh"], statement["before"]["kwh"])
    assert [gap["hours"] for gap in found["gaps"]] == [2, 1]
    assert found["cost"] is None


@pytest.mark.parametrize("site", ["site.toml", "plain.toml"])
@pytest.mark.parametrize(
    ("month", "now", "words"),
    [
        (date(2025, 3, 1), NOVEMBER, "no readings for this month"),
        (date(2025, 10, 1), OCTOBER + 30, "so far"),
        (date(2025, 10, 1), OCTOBER + 1.5 * DAY, "up to 2 Oct, 12:00"),
    ],
)
def test_months_with_little_in_them(folder, site, month, now, words):
    assert words in render(month_statement(load_site(folder / site), month, now))


def test_a_price_file_with_a_row_for_each_change_keeps_old_prices(folder, counted):
    (folder / "rates.csv").write_text("time,spot\n2025-01-01,0.2\n2025-10-16,0.3\n2035-01-01,0.3\n")
    (folder / "rates.toml").write_text(SITE + TARIFF.replace("prices.csv", "rates.csv"))
    prices = np.where(counted.times < parse_time("2025-10-16", ZONE), 0.2, 0.3)

    found = json.loads(invoke("statement", "-c", folder / "rates.toml", "--json").stdout)

    rows = replace(counted, columns={**counted.columns, "price": prices})
    assert found["cost"] == pytest.approx(cost_of(rows, rows.columns["power_kw"]))


def test_the_counter_says_what_a_gap_held(tmp_path):
    (tmp_path / "site.toml").write_text(
        SITE + 'sensors.kwh.mqtt.topic = "kwh"\ntariff = { meter = "power_kw", counter = "kwh", price = 1 }'
    )
    minutes = np.r_[:60, 180:241].astype(float)
    with History(tmp_path / "state") as history:
        history.add(Table(OCTOBER + 60 * minutes, {"power_kw": minutes * 0 + 6, "kwh": 100 + minutes / 10}))

    found = month_statement(load_site(tmp_path / "site.toml"), date(2025, 10, 1), OCTOBER + 4 * HOUR)

    assert (found["kwh"], found["gaps"][0]["counter_kwh"]) == pytest.approx((12, 12), abs=0.11)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "--out"),
        (("--json", "--month", "October"), "like 2027-01"),
        (("--json", "--month", "2999-01"), "to come"),
        (("--json", "--reprice"), "--month"),
    ],
)
def test_refusals(folder, arguments, words):
    result = invoke("statement", "-c", folder / "site.toml", *arguments)

    assert result.exit_code == 2
    assert words in result.stderr


def test_the_page_can_import_it_cheaply():
    code = "import sys, edge_agent.statement.months, edge_agent.statement.page; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"pandas", "matplotlib"} & set(loaded)


def test_a_load_is_not_billed_while_it_is_faulty(table, tmp_path):
    (tmp_path / "site.toml").write_text(SITE)
    days = table.select(["power_kw", *LAMP_KW]).between(OCTOBER + 10 * DAY, OCTOBER + 17 * DAY)
    with History(tmp_path / "state") as history:
        history.add(days)
        history.exclude(OCTOBER + 15 * DAY, NOVEMBER, ["lamps_east"], LOAD_FAULT)

    lamps = json.loads(invoke("statement", "-c", tmp_path / "site.toml", "--json").stdout)["loads"]["lamps_east"]

    hours = days.between(end=OCTOBER + 15 * DAY).columns["lamps_east"].sum() * STEP / HOUR
    assert lamps["kwh"] == pytest.approx(hours * LAMP_KW["lamps_east"], rel=0.05)
    assert lamps["unknown_hours"] == pytest.approx(48, abs=0.2)


@pytest.mark.parametrize("restart", [None, NOVEMBER + DAY])
def test_an_alert_left_open_ends_with_the_record(tmp_path, table, restart):
    (tmp_path / "site.toml").write_text(SITE)
    stopped = OCTOBER + 2 * DAY
    with History(tmp_path / "state") as history:
        history.add(table.select(["power_kw"]).between(OCTOBER, stopped + 1))
    db = database.open_state(tmp_path / "state")
    with database.transaction(db, writing=True):
        journal.begin_alert(db, PastAlert("peak_likely", "", stopped - 3 * HOUR, restart, "A peak."))
    db.close()
    site = load_site(tmp_path / "site.toml")

    def alerts(start, end):
        found = month_statement(site, local_date(start, ZONE), end)
        return [(alert["end"], alert["hours"]) for alert in found["alerts"]]

    assert alerts(OCTOBER, NOVEMBER) == [(format_time(stopped, ZONE), 3)]
    assert alerts(NOVEMBER, NOVEMBER + DAY) == []
    assert alerts(OCTOBER, stopped + MINUTE)[0][0] == (restart and format_time(restart, ZONE))
