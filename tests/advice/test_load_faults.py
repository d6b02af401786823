"""`load_fault`, and the steps of `unexpected_demand`, from training to the alert."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from edge_agent.advice.advisor import LOAD, Advisor
from edge_agent.advice.loads import LoadCounters, loads_of
from edge_agent.advice.settings import AlertSettings, TariffSettings
from edge_agent.core.memory import Memory
from edge_agent.core.times import DAY, HOUR, MINUTE, parse_time
from edge_agent.models import kinds
from edge_agent.models.load.recipe import LoadRecipe
from edge_agent.models.load.settings import LoadSettings
from edge_agent.table import Frame
from tests.support.loads import at, during, plus, random_state, site

LABELS = {"lamps": "Bay 2 lamps", "pump": "Well pump"}


def train(table):
    return kinds.train(table, LoadRecipe(kind="load", target="kw"))


@cache
def trained(step=300):
    return train(site(7, step))


def watch(model, table, start, end, memory=None, ignore=(), tariff=None):
    """The advice by time, as the daemon would get it."""
    settings, advice = AlertSettings(ignore=ignore), {}
    advisor = Advisor(
        tariff, settings, zone="UTC", period=table.step(), memory=memory, label=lambda x: LABELS.get(x, x)
    )
    loads = loads_of(model.draws, {"lamps": LoadSettings(shed=1)}, str)
    for time, row in table.between(start, end).each_row():
        frame = Frame(time, {name: None if np.isnan(value) else value for name, value in row.items()})
        made = model.predict_latest(table.between(time - model.card.lookback, time + 1))
        advice[time] = advisor.step(frame, {LOAD: made}, {LOAD: model}, {}, loads)
    return advice


def active(advice, alert="load_fault"):
    return {time: each.alerts[alert] for time, each in advice.items() if each.alerts[alert]["state"] == "active"}


def restarted(memory, saved):
    saved |= memory.changes()
    return Memory(saved.get)


@pytest.mark.parametrize("step", [60, 300, 900])
@pytest.mark.parametrize(
    ("start", "end", "kw", "said"),
    [
        (18, 21, -20, "switched on but drawing nothing, instead of"),
        (19, 21, -20, "switched on but drawing nothing"),
        (24, 26, 20, "switched off but still drawing"),
        (18, 21, -7, "drawing about 1"),
    ],
)
def test_a_failure_is_named_until_it_is_mended(step, start, end, kw, said):
    table = site(9, step)
    table = plus(table, kw * during(table, at(7, start), at(7, end)))
    advice = watch(trained(step), table, at(7, start - 1), at(7, end + 1))
    seen = active(advice)
    first = seen[min(seen)]

    assert not active(advice, "unexpected_demand")
    assert at(7, start) <= min(seen) <= at(7, start) + 15 * MINUTE
    assert list(seen) == table.between(min(seen), max(seen) + 1).times.tolist()
    assert at(7, end) <= max(seen) <= at(7, end) + 15 * MINUTE
    assert first["sensors"] == ["lamps"]
    assert first["detail"].startswith(f"Bay 2 lamps: {said}")
    assert parse_time(first["since"]) == pytest.approx(at(7, start), abs=5 * MINUTE)


@pytest.mark.parametrize(
    ("start", "kw", "draws", "saves"), [(18, -20, 0, []), (18, -7, 13, [13]), (24, 20, 20, []), (18, 0, 20, [20])]
)
def test_a_faulty_load_is_counted_and_shed_at_what_it_really_draws(start, kw, draws, saves):
    table = site(9)
    table = plus(table, kw * during(table, at(7, start), at(7, start + 3)))
    advice = watch(trained(), table, at(7, start - 1), at(7, start + 2.1), tariff=TariffSettings(meter="kw", limit=0.1))
    counters = LoadCounters(300, Memory())
    lamps = {
        time: counters.payload(Frame(time, row), advice[time].loads, "kw", {})["loads"]["lamps"]
        for time, row in table.between(min(advice), max(advice) + 1).each_row()
    }
    first, last = at(7, start + 1), at(7, start + 2)

    assert lamps[last]["kw"] == pytest.approx(draws, abs=1)
    assert lamps[last]["kwh"] - lamps[first]["kwh"] == pytest.approx(draws, abs=1)
    assert [each["kw"] for each in advice[last].demand["shed"]] == pytest.approx(saves, abs=1)


def test_a_named_fault_is_not_unexpected_but_hides_no_other():
    table = site(10)
    table = plus(table, -20 * table.columns["lamps"] * during(table, at(7, 12)) + 30 * during(table, at(9, 19)))
    seen = active(watch(trained(), table, at(7, 17), at(9, 22)), "unexpected_demand")

    assert min(seen) > at(9, 19)
    assert at(9, 21) in seen


@pytest.mark.parametrize("trouble", ["none", "late state", "slow meter", "dead state", "dead meter", "stuck meter"])
def test_a_sound_load_raises_nothing(trouble):
    """Not even if its readings go wrong in a way that training never saw."""
    table = site(9)
    later, pump, kw = during(table, at(7, 3)), table.columns["pump"], table.columns["kw"]
    if trouble == "late state":
        pump[later] = np.roll(pump, 1)[later]
    elif trouble == "slow meter":
        kw[later] = np.roll(kw, 1)[later]
    elif trouble == "stuck meter":
        kw[later] = kw[later][0]
    elif trouble != "none":
        (pump if trouble == "dead state" else kw)[later & (random_state(table.times, 9, 1) > 0)] = np.nan

    assert not active(watch(trained(), table, at(7), at(9)))


@pytest.mark.parametrize("sky", ["clear", "clearing"])
def test_solar_panels_with_no_sensor_are_no_failed_heater(sky):
    """After a dull week, the sun takes the meter lower than it has ever been, and faster."""
    table = site(10)
    hours, is_bright = table.times % DAY / HOUR, during(table, at(7))
    sun = np.maximum(np.sin((hours - 6) / 12 * np.pi), 0)
    heater = random_state(table.times, 3, 1)
    if sky == "clear":
        pv = np.where(is_bright, 40, 4) * sun
    else:
        heater[during(table, at(7, 10), at(7, 14))] = 1
        pv = 20 * sun + 9 * during(table, at(7, 12), at(7, 12.5))
    table = plus(table, 9 * heater - pv, heater=heater)
    model = train(table.between(end=at(7)))

    assert not active(watch(model, table, at(7), at(10)))
    failed = plus(table, -9 * heater * during(table, at(8, 20)))
    assert active(watch(model, failed, at(8, 20), at(9)))[at(8, 23.5)]["sensors"] == ["heater"]


def test_it_is_unknown_without_a_meter_and_quiet_for_an_ignored_load():
    table = site(8)
    table = plus(table, -4 * table.columns["pump"] * during(table, at(7)))
    table.between(at(7, 12)).columns["kw"][:] = np.nan
    ignored = watch(trained(), table, at(7), at(7, 13), ignore=("pump",))

    assert {each.alerts["load_fault"]["state"] for time, each in ignored.items() if time < at(7, 12)} == {"clear"}
    assert ignored[at(7, 12.5)].alerts["load_fault"]["state"] == "unknown"
    assert at(7, 12.5) in active(watch(trained(), table, at(7), at(7, 13)))


def test_two_loads_of_one_size():
    """Both are named when one of them stops, until the sound one has switched."""
    table = site(8)
    fan = sum(during(table, at(day, 9), at(day, 21)) for day in range(8))
    table = plus(table, 20 * fan - 20 * during(table, at(7, 19)), fan=fan * 1.0)
    advice = watch(train(table.between(end=at(7))), table, at(7, 17), at(7, 23))
    seen = active(advice)

    assert not active(advice, "unexpected_demand")
    assert (seen[at(7, 20)]["sensors"], seen[at(7, 22)]["sensors"]) == (["fan", "lamps"], ["lamps"])
    assert "only one of them" in seen[at(7, 20)]["detail"]


@pytest.mark.parametrize(("share", "is_accepted"), [(0, False), (0.5, True)])
def test_a_lasting_fault_with_a_restart_and_a_training_each_night(share, is_accepted):
    """A dead pump is never learned. One that draws half is told for days, and is then the new draw."""
    table = site(14, 900)
    table = plus(table, 4 * (share - 1) * table.columns["pump"] * during(table, at(7)))
    history = plus(table, pump=table.columns["pump"].copy())
    memory, saved, alerts = Memory(), {}, []
    for day in range(7, 14):
        model = train(history.between(end=at(day)))
        advice = watch(model, table, at(day), at(day + 1), memory)
        alerts.append([each.alerts["load_fault"] for each in advice.values()])
        for span in (span for each in advice.values() for span in each.exclusions):
            for name in span.sensors:
                history.between(span.start, span.end).columns[name][:] = np.nan
        memory = restarted(memory, saved)

    assert len({alert.get("since") for alert in [alerts[0][-1], *alerts[1], *alerts[2]]} - {None}) == 1
    assert {alert["state"] for alert in alerts[1] + alerts[2]} == {"active"}
    assert {alert["state"] for alert in alerts[-1]} == {"clear" if is_accepted else "active"}
    assert model.draws["pump"].kw == pytest.approx(2 if is_accepted else 4, rel=0.05)


@pytest.mark.parametrize("step", [60, 300, 900])
def test_an_unexplained_step_names_the_load_that_fits(step):
    """Within half an hour, and for as long as it lasts."""
    table = site(8, step)
    table = plus(table, 20 * during(table, at(7, 9), at(7, 13)))
    advice = watch(trained(step), table, at(7, 8), at(7, 15))
    seen = active(advice, "unexpected_demand")

    assert at(7, 9) < min(seen) <= at(7, 9.5)
    assert list(seen) == table.between(min(seen), max(seen) + 1).times.tolist()
    assert at(7, 13) <= max(seen) < at(7, 14.5)
    assert "The size fits Bay 2 lamps." in seen[min(seen)]["detail"]
    assert not active(advice)


def test_an_hourly_meter_still_teaches_the_draws(tmp_path):
    train(site(14, 3600)).save(tmp_path / "load.npz")
    model = kinds.load(tmp_path / "load.npz")

    assert model.draws["lamps"].kw == pytest.approx(20, rel=0.03)
    assert "read too rarely" in model.describe()[1].notes[0]


def test_a_model_from_before_the_draws_is_outdated():
    assert kinds.load(Path(__file__).parents[1] / "formats/1/load.npz").is_outdated
    assert not trained().is_outdated
