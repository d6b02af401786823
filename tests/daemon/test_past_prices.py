"""A month that is over keeps its tariff, in the statement and on the page."""

import json
import sqlite3
from contextlib import closing
from datetime import date

import numpy as np
import pytest

from edge_agent.core.times import DAY, HOUR, parse_time
from edge_agent.history.plans import Version
from edge_agent.history.store import History
from edge_agent.simulator.lockstep import lock_step
from edge_agent.site import load_site
from edge_agent.statement.months import month_statement
from edge_agent.table import Table
from edge_agent.web.past import PastView
from tests.support import invoke

ZONE = "Europe/Madrid"
MARCH, APRIL, MAY, JUNE = (parse_time(f"2025-0{month}-01", ZONE) for month in (3, 4, 5, 6))
SITE = """
site = { name = "north", timezone = "Europe/Madrid" }
mqtt.url = "mqtt://broker.invalid"
sensors.power_kw.mqtt.topic = "power"
"""


def steady(start, end):
    times = np.arange(start, end, HOUR / 4)
    return Table(times, {"power_kw": np.full(len(times), 10.0)}, ZONE)


class Greenhouse:
    """It draws 10 kW, and has imported February to April."""

    def __init__(self, folder):
        self.file, self.state = folder / "site.toml", folder / "state"
        with History(self.state) as history:
            history.add(steady(MARCH - 28 * DAY, MAY - HOUR))

    def set(self, tariff, rest=""):
        self.file.write_text(f'{SITE}{rest}\n[tariff]\nmeter = "power_kw"\n{tariff}')
        return load_site(self.file)

    def run(self, start, end):
        with lock_step(load_site(self.file), steady(start, end), state_dir=self.state) as run:
            return [*run.ticks()][-1].messages["cost"]

    def prices(self, now=MAY + DAY):
        """Of a kWh, from February to May."""
        found = (month_statement(load_site(self.file), date(2025, month, 1), now) for month in (2, 3, 4, 5))
        return pytest.approx([each["cost"] / each["kwh"] for each in found])

    def statement(self, *arguments):
        return invoke("statement", "-c", self.file, "--json", *arguments)


@pytest.fixture
def greenhouse(tmp_path):
    """The daemon has run from the last hour of April into May."""
    greenhouse = Greenhouse(tmp_path)
    greenhouse.set("price = 0.2\ndemand_charge = 5\nlimit = 8")
    greenhouse.run(MAY - HOUR, MAY + HOUR)
    return greenhouse


def test_a_new_tariff_holds_from_the_start_of_its_month(greenhouse):
    """Imported months have the first tariff that the daemon had."""
    greenhouse.set("price = 0.3\ndemand_charge = 7\nlimit = 12")
    cost = greenhouse.run(MAY + HOUR, MAY + 2 * HOUR)

    may = month_statement(load_site(greenhouse.file), date(2025, 5, 1), MAY + DAY)
    assert greenhouse.prices() == [0.2, 0.2, 0.2, 0.3]
    assert cost["month"]["cost"] == pytest.approx(0.3 * cost["month"]["kwh"])
    assert (may["demand_charge"], may["before"]["demand_charge"]) == (70, 50)
    assert (may["blocks_over_limit"], may["before"]["blocks_over_limit"]) == (0, 30 * 96)

    greenhouse.set("price = 0.4")
    assert greenhouse.prices(JUNE + DAY) == [0.2, 0.2, 0.2, 0.3]


def test_a_month_that_begins_while_the_daemon_runs_keeps_its_tariff(greenhouse):
    greenhouse.run(JUNE - HOUR, JUNE + 3 * HOUR)
    site = greenhouse.set("price = 0.3")

    june = month_statement(site, date(2025, 6, 1), JUNE + 40 * DAY)

    assert june["cost"] == pytest.approx(0.2 * june["kwh"])


def test_a_typo_that_is_mended_within_its_month_leaves_no_trace(tmp_path):
    greenhouse = Greenhouse(tmp_path)
    for hour, price in enumerate([21, 0.21]):
        greenhouse.set(f"price = {price}")
        greenhouse.run(MAY + hour * HOUR, MAY + (hour + 1) * HOUR)
    greenhouse.set("price = 0.3")

    assert greenhouse.prices(JUNE + DAY) == [0.21] * 4


def test_reprice_mends_a_month_and_the_imported_ones_before_it(greenhouse):
    greenhouse.set("price = 0.1")
    assert "add --reprice" in greenhouse.statement("--month", "2025-03").stderr

    repriced = greenhouse.statement("--month", "2025-03", "--reprice")

    assert not json.loads(repriced.stdout)["has_earlier_tariff"]
    assert "such as imported ones" in repriced.stderr
    greenhouse.set("price = 0.3")
    assert greenhouse.prices() == [0.1, 0.1, 0.2, 0.3]


def test_a_month_keeps_a_price_plan_that_the_site_file_has_dropped(greenhouse):
    greenhouse.set('price = "spot"', 'plans.spot.mqtt = { topic = "spot", time = "at", value = "price" }')
    with History(greenhouse.state) as history:
        history.add_plan("spot", Version(0, np.array([APRIL, MAY]), np.array([0.5, np.nan])))
    greenhouse.statement("--month", "2025-04", "--reprice")
    greenhouse.set("price = 0.3")

    april = json.loads(greenhouse.statement("--month", "2025-04").stdout)

    assert april["cost"] == pytest.approx(0.5 * april["kwh"])


def test_a_price_file_that_drops_its_past_changes_no_statement(greenhouse):
    """The command reads the file itself, and must take it as the daemon does."""
    greenhouse.set('price = "spot"', 'plans.spot.file = "spot.csv"')
    with History(greenhouse.state) as history:
        history.add_plan("spot", Version(0, np.array([APRIL, MAY]), np.array([0.5, np.nan])))
    greenhouse.file.with_name("spot.csv").write_text("time,spot\n2025-04-01 00:00,0.5\n2025-04-15 00:00,\n")

    april = json.loads(greenhouse.statement("--month", "2025-04", "--reprice").stdout)

    assert (april["cost"], april["unpriced_hours"]) == (pytest.approx(0.5 * april["kwh"]), 0)


def test_the_page_prices_each_day_of_a_week_by_its_own_month(greenhouse):
    site = greenhouse.set("price = 0.3")

    with History(greenhouse.state) as history:
        week = PastView(site, history, MAY + HOUR, lambda: None).of_sensor(None, "week", "2025-05-01")

    assert week["cost"][: 3 * 24 + 1] == [2] * 3 * 24 + [3]


def test_an_unreadable_tariff_is_named_and_can_be_replaced(greenhouse):
    with closing(sqlite3.connect(greenhouse.state / "state.db")) as db, db:
        db.execute("UPDATE tariffs SET terms = '{' WHERE month = 202504")

    assert "--month 2025-04 --reprice" in greenhouse.statement("--month", "2025-04").stderr
    assert greenhouse.statement("--month", "2025-04", "--reprice").exit_code == 0
