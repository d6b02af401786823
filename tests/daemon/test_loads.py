"""The `loads` topic in the real daemon, and its way to each output."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import jinja2
import numpy as np
import pytest

from edge_agent.advice.loads import loads_of
from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.history.recorder import Recorder
from edge_agent.models.load.draw import Draw
from edge_agent.models.load.settings import LoadSettings
from edge_agent.publish.homeassistant import Discovery
from edge_agent.publish.sparkplug.reporter import metrics_of
from edge_agent.publish.tags import site_tags
from edge_agent.simulator import lit
from edge_agent.simulator.greenhouse import START
from edge_agent.simulator.lockstep import lock_step
from edge_agent.site import Site
from edge_agent.table import Table
from edge_agent.web import metrics

SENSORS = ("power_kw", "heating_pump", "air_heater", "inside_humidity", *lit.LAMP_KW, "pv_kw")


@pytest.fixture(scope="module")
def site():
    sections = {
        "site": {"name": "north"},
        "mqtt": {"url": "mqtt://127.0.0.1:1"},
        "sensors": {name: {"mqtt": {"topic": name}} for name in SENSORS},
        "tariff": {"meter": "power_kw", "limit": 18},
        "homeassistant": {},
    }
    return validate(Site, lit.site_sections(sections))


def steady(minutes, step=MINUTE):
    """The east lamps are on and the sun shines."""
    times = START + np.arange(0, minutes * MINUTE, step, dtype=float)
    columns = dict.fromkeys(SENSORS, 0) | {"lamps_east": 1, "pv_kw": 3, "power_kw": 5}
    return Table(times, {name: np.full(len(times), float(value)) for name, value in columns.items()})


@pytest.fixture(scope="module")
def learned(site):
    """A tick after eight days of history, with the heating pump and the east lamps on."""
    table = lit.lit_greenhouse(8.01, step=5 * MINUTE).select(SENSORS)
    with lock_step(site, table, START + 8 * DAY) as run:
        time, row = next(run.rows.each_row())
        row = dict.fromkeys(row, 0) | {"heating_pump": 1, "lamps_east": 1, "power_kw": 19.5, "inside_humidity": 80}
        return run.tick(time, row)


def test_nameplates_serve_from_the_first_tick_and_a_generator_counts_up(site):
    with lock_step(site, steady(61)) as run:
        *_, last = run.ticks()

    message = last.messages["loads"]
    assert message["loads"]["lamps_east"] == {"kw": 6, "kwh": 6, "fits": True, "shed": False}
    assert message["loads"]["pv_kw"] == {"kw": -3, "kwh": 3, "fits": None, "shed": False}
    assert message["other_kw"] == 2


@pytest.mark.parametrize("step", [MINUTE, 20])
def test_a_power_cut_does_not_turn_a_counter_back(site, tmp_path, step):
    """The copy of a running daemon's folder has counters that are 13 minutes old."""
    table = steady(61, step)
    with lock_step(site, table.between(end=START + 29 * MINUTE), state_dir=tmp_path / "running") as run:
        *_, before = run.ticks()
        assert run.agent._recorder.flush(30)
        shutil.copytree(tmp_path / "running", tmp_path / "cut")
    with lock_step(site, table.between(START + 31 * MINUTE), state_dir=tmp_path / "cut") as run:
        counts = [tick.messages["loads"]["loads"]["lamps_east"]["kwh"] for tick in (before, *run.ticks())]

    assert counts == sorted(counts)
    assert counts[-1] == pytest.approx(6 * (table.times[-1] - START) // MINUTE * MINUTE / HOUR, abs=0.1)


def test_a_reload_that_adds_a_load_keeps_what_was_learned(site):
    """Already at the next tick, before the loads are learned again."""
    table = lit.lit_greenhouse(8.01, step=5 * MINUTE).select(SENSORS)
    with lock_step(site, table, START + 8 * DAY) as run:
        (first, row), (second, _) = [*run.rows.each_row()][:2]
        row |= {"heating_pump": 1}
        before = run.tick(first, row).messages["loads"]["loads"]["heating_pump"]["kw"]
        now = run.agent.site
        run.agent.reload(now.model_copy(update={"loads": now.loads | {"air_heater": LoadSettings(shed=9)}}))
        after = run.tick(second, row).messages["loads"]["loads"]["heating_pump"]["kw"]

    assert after == before > 0


def test_a_load_that_is_found_unaided_had_its_tags_from_the_start(site, learned):
    promised = {tag.name for tag in site_tags(site, {})}
    numbers = {tag.name: tag.number(learned.messages) for tag in learned.tags}

    assert numbers.keys() == promised
    assert "loads/inside_humidity/kw" not in promised
    assert numbers["loads/heating_pump/kw"] == pytest.approx(5.5, rel=0.1)
    assert [numbers[f"loads/{name}"] for name in ("lamps_east/shed", "lamps_west/shed", "lamps_west/fits")] == [1, 0, 0]


def test_sparkplug_and_prometheus_carry_the_loads(learned):
    kw = learned.messages["loads"]["loads"]["lamps_east"]["kw"]
    text = metrics.render(learned, ticking=True).decode()

    assert metrics_of(learned.messages, learned.tags)["loads/lamps_east/kw"].value == kw
    assert f'edge_agent_load_kw{{load="lamps_east"}} {kw}' in text
    assert 'edge_agent_load_shed{load="lamps_east"} 1.0' in text
    assert "# TYPE edge_agent_load_kwh_total counter" in text


def test_home_assistant_gets_the_loads_that_are_known(site, learned, tmp_path):
    def entities(tick):
        discovery = Discovery(site, site.homeassistant, Recorder(tmp_path, site.history, site.mqtt.outbox))
        return {each["name"]: each for each in json.loads(discovery.messages(tick)[0].payload)["components"].values()}

    def state(name):
        helpers = {
            "now": lambda: datetime.fromtimestamp(learned.frame.time, UTC),
            "as_datetime": datetime.fromisoformat,
        }
        return jinja2.Template(found[name]["value_template"]).render(helpers, value_json=learned.messages["loads"])

    found = entities(learned)

    assert "Heating pump energy" not in entities(replace(learned, tags=site_tags(site, {})))
    assert found["Heating pump energy"]["state_class"] == "total_increasing"
    assert [state("Switch off East lamps"), state("West lamps may run")] == ["ON", "OFF"]
    assert float(state("East lamps power")) == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"shed": 1}, {"shed": 2}, [("a+b", 9, 2)]),
        ({"shed": 1, "kw": 2}, {"shed": 2, "kw": 4}, [("a", 3, 1), ("b", 6, 2)]),
        ({"shed": 1}, {}, [("a", None, 1), ("b", None, None)]),
    ],
)
def test_loads_that_always_switched_together(a, b, expected):
    """A load that must stay on is never shed for the sake of its twin."""
    settings = {"a": LoadSettings(**a), "b": LoadSettings(**b)}

    loads = loads_of({"a+b": Draw(sensors=("a", "b"), kw=9)}, settings, str)

    assert [(load.name, load.draw.kw, load.order) for load in loads] == expected
