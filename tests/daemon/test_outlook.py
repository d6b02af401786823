"""An outlook in the daemon: its curve, its tags and its score."""

import json

import jsonschema
import numpy as np
import pytest
from click.testing import CliRunner

from edge_agent.cli.json_schemas import schema
from edge_agent.cli.main import cli
from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, HOUR, MINUTE, format_time
from edge_agent.history.plans import Version
from edge_agent.models import kinds
from edge_agent.publish.delivery import _stored
from edge_agent.simulator import lit
from edge_agent.simulator.greenhouse import START
from edge_agent.simulator.lockstep import lock_step
from edge_agent.site import Site

FIRST = START + 5 * DAY + 22.5 * HOUR
STEP = 5 * MINUTE


@pytest.fixture(scope="module")
def table():
    return lit.lit_greenhouse(9, step=STEP).select([*lit.PLANNED, "heating_pump", "air_heater", "power_kw"])


@pytest.fixture(scope="module")
def site(table):
    sections = {
        "site": {"name": "lit"},
        "mqtt": {"url": "mqtt://127.0.0.1:1"},
        "sensors": {name: {"mqtt": {"topic": name}} for name in table.columns if name != "price"},
        "plans": {name: {"mqtt": {"topic": f"plans/{name}"}} for name in lit.PLANNED},
        "models": {"outlook": {"kind": "outlook", "target": "power_kw"}},
        "tariff": {"meter": "power_kw", "limit": lit.LIMIT_KW, "price": "price", "currency": "EUR"},
    }
    return validate(Site, sections)


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def ticks(site, table, state):
    """Across midnight. The east lamps' plan changes before tick 24, and ends early before tick 28."""
    tomorrow = START + 7 * DAY
    changes = {
        24: Version(0, tomorrow + np.array([0.0, DAY]), np.array([1, np.nan])),
        28: Version(0, tomorrow + np.array([0.0, HOUR]), np.array([1, np.nan])),
    }
    made = []
    with lock_step(site, table.between(end=FIRST + 30 * STEP), FIRST, state, planned=table) as run:
        for number, (time, row) in enumerate(run.rows.each_row()):
            if number in changes:
                run.agent.plans.take("lamps_east", changes[number], time)
            made.append(run.tick(time, row))
    return made


def test_every_tick_has_a_curve_from_its_block_to_the_end_of_tomorrow(ticks):
    for tick in ticks:
        curve, start = tick.messages["outlook/curve"], tick.frame.time // 900 * 900
        assert (curve["start"], curve["step_min"]) == (format_time(start), 15)
        assert start + 900 * len(curve["expected"]) == (start // DAY + 2) * DAY
        assert [day["hours"] for day in curve["days"]] == [24 - start % DAY / HOUR, 24]
    jsonschema.validate(curve, schema("curve"))


def test_tomorrows_totals_are_tags_and_agree_with_the_curve(ticks, table):
    tick = ticks[0]
    tags = {tag.name: tag.value(tick.messages) for tag in tick.tags}
    kw = np.array(tick.messages["outlook/curve"]["expected"][-96:])
    prices = table.at("price", START + 6 * DAY + 900 * np.arange(96), 0)

    assert tags["outlook/curve/tomorrow/kwh"] == pytest.approx(kw.sum() / 4, abs=0.05)
    assert tags["outlook/curve/tomorrow/cost"] == pytest.approx(kw.clip(0) @ prices / 4, rel=0.03)
    assert tags["cost/tomorrow/cost"] == tags["outlook/curve/tomorrow/cost"]
    assert tags["outlook/curve/quality"] == "good"
    assert tags["outlook/60min/power_kw/value"] == pytest.approx(
        tick.messages["outlook/curve"]["expected"][4], abs=0.01
    )


def test_a_new_plan_moves_the_curve_by_the_lamps_draw_at_the_next_tick(ticks, table):
    before, after = (ticks[number].messages["outlook/curve"]["days"][1]["kwh"] for number in (23, 25))
    was_on = table.between(START + 7 * DAY, START + 8 * DAY).columns["lamps_east"].mean()

    assert after - before == pytest.approx(24 * (1 - was_on) * lit.LAMP_KW["lamps_east"], rel=0.15)


def test_a_short_plan_is_named_with_its_hours(ticks):
    curve = ticks[29].messages["outlook/curve"]

    assert (curve["quality"], curve["missing"]) == ("degraded", ["lamps_east"])
    ((start, end),) = curve["unplanned"]["lamps_east"]
    assert "2026-01-08T00:00:00Z" < start <= "2026-01-08T01:00:00Z"  # The model takes whole hours from its start.
    assert end == "2026-01-09T00:00:00Z"


def test_the_step_in_progress_follows_the_meter(site, table):
    """A load that no plan foretold is over the limit at once, in the curve as in `demand`."""
    with lock_step(site, table.between(end=FIRST + STEP), FIRST, planned=table) as run:
        ((time, row),) = run.rows.each_row()
        curve = run.tick(time, row | {"power_kw": 2 * lit.LIMIT_KW}).messages["outlook/curve"]

    assert curve["expected"][0] == pytest.approx(2 * lit.LIMIT_KW, abs=0.01)
    assert curve["over_limit"][0] > 0.95


def test_a_silent_meter_is_named_as_missing(site, table):
    """The outlook starts from the latest readings, so without them it is not `good`."""
    with lock_step(site, table.between(end=FIRST + STEP), FIRST, planned=table) as run:
        ((time, row),) = run.rows.each_row()
        messages = run.tick(time, row | {"power_kw": np.nan}).messages

    for topic in "outlook/curve", "outlook/60min":
        assert (messages[topic]["quality"], messages[topic]["missing"]) == ("degraded", ["power_kw"])


def test_it_is_scored_and_stays_out_of_the_outbox(ticks):
    stored = {topic for tick in ticks for topic in _stored(dict.fromkeys(tick.messages, b"{}"))}

    assert ticks[-1].messages["health"]["models"]["outlook"]["scores"]["60min"]["count"] == 18
    assert stored == {"readings"}


def test_the_command_reads_the_sites_stored_plans(ticks, site, state, tmp_path):
    lines = ['[site]\nname = "lit"', f'state_dir = "{state}"', '[mqtt]\nurl = "mqtt://127.0.0.1:1"']
    lines += [f'[sensors.{name}]\nmqtt = {{ topic = "{name}" }}' for name in site.sensors]
    lines += [f'[plans.{name}]\nmqtt = {{ topic = "{name}" }}' for name in site.plans]
    (path := tmp_path / "site.toml").write_text("\n".join([*lines, '[tariff]\nmeter = "power_kw"\nprice = "price"']))

    def run(*options):
        result = CliRunner().invoke(cli, ["outlook", "-c", str(path), "--json", *options])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    earlier = run("--from", format_time(FIRST), "--what-if", "lamps_west=1@22:30-23:00")
    assert list(run()["missing"]) == ["lamps_east"]
    assert earlier["missing"] == {}
    assert earlier["what_if"]["difference"]["cost"] > 0
    assert earlier["what_if"]["before"]["kwh"] == pytest.approx(
        sum(day["kwh"] for day in ticks[0].messages["outlook/curve"]["days"]), rel=0.05
    )


def test_a_model_from_a_file_waits_for_readings_and_raises_no_alert(site, table, tmp_path):
    kinds.train(table.select([*site.sensors]), site.models["outlook"]).save(tmp_path / "outlook.npz")
    given = kinds.make_recipe("outlook", file=tmp_path / "outlook.npz")
    with lock_step(site.model_copy(update={"models": {"outlook": given}}), table.between(end=START + 3 * STEP)) as run:
        *_, last = run.ticks()

    health = last.messages["health"]["models"]["outlook"]
    assert health["state"] == "learning"
    assert "An outlook needs 3" in health["detail"]
    assert last.messages["alerts"]["model_unreliable"]["state"] == "unknown"
