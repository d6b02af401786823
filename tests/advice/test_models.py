"""The two internal models, from training to the alert."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from edge_agent.advice.advisor import LOAD, PEAK, Advisor, recipes
from edge_agent.advice.backtest import PeakReplay, backtest
from edge_agent.advice.settings import AlertSettings, TariffSettings
from edge_agent.advice.unexpected import WITHHOLD_AT_MOST
from edge_agent.core.errors import UserError
from edge_agent.core.memory import Memory
from edge_agent.core.times import DAY, HOUR, parse_time
from edge_agent.learn.context import NotEnoughData
from edge_agent.models import kinds
from edge_agent.models.load.recipe import SUSTAINED
from edge_agent.table import Frame, Table
from edge_agent.tariff.settings import Schedule

START, STEP = parse_time("2027-01-04"), 300
TARIFF = TariffSettings(meter="kw", limit=25)


def site(days):
    """Lamps take the demand from about 12 to 32 kW each evening, and a pump runs at random."""
    random = np.random.default_rng(0)
    times = START + np.arange(0.0, days * DAY, STEP)
    lamps = (times % DAY // HOUR >= 18) * 1.0
    pump = random.integers(0, 2, len(times) // 6).repeat(6) * 1.0
    kw = 10 + 20 * lamps + 4 * pump + random.normal(0, 0.3, len(times))
    return Table(times, {"lamps": lamps, "pump": pump, "clamp": kw * 1.4, "kw": kw})


def day(number, hour=0):
    return START + number * DAY + hour * HOUR


def train(name, table, tariff=TARIFF):
    return kinds.train(table, pickle.loads(pickle.dumps(recipes(tariff.meter, tariff)[name])))


def new_advisor(tariff=TARIFF, memory=None):
    return Advisor(tariff, AlertSettings(), zone="UTC", period=STEP, memory=memory)


def watch(advisor, name, model, table, start, end):
    """The advice at each row, as the daemon would get it."""
    advice = []
    for time in table.between(start, end).times.tolist():
        recent = table.between(time - model.card.lookback, time + 1)
        values = {sensor: None if np.isnan(own[-1]) else float(own[-1]) for sensor, own in recent.columns.items()}
        advice.append(advisor.step(Frame(time, values), {name: model.predict_latest(recent)}, {name: model}, {}))
    return advice


def states(advice, alert):
    return [each.alerts[alert]["state"] for each in advice]


@pytest.mark.parametrize(("name", "column"), [(PEAK, "probability"), (LOAD, "level")])
def test_live_and_batch_agree_after_saving(name, column, tmp_path):
    """A model read back from its file gives, tick by tick, what the backtest computes. It never sees the clamp."""
    table = site(8)
    tariff = TARIFF.model_copy(update={"schedules": (Schedule(hours="18-24", kw=20),)})
    model = train(name, table.between(end=day(7)), tariff)
    model.save(tmp_path / "model.npz")
    loaded = kinds.load(tmp_path / "model.npz")
    table.columns["pump"][-100:-90] = np.nan
    table.columns["kw"][-50:] += 3
    (columns,) = model.predict_table(table).values()
    live = [loaded.predict_latest(table.between(t - model.card.lookback, t + 1))[0] for t in table.times[-120:]]

    assert [each[column] for each in live] == pytest.approx(columns[column][-120:], abs=1e-6)
    assert loaded.card.inputs == ("lamps", "pump")


def test_the_model_warns_before_the_meter_moves():
    """The evening peak is announced while demand is still low."""
    table = site(8)
    model = train(PEAK, table.between(end=day(7)))
    advice = watch(new_advisor(), PEAK, model, table, day(7, 12), day(7, 17.75))

    assert set(states(advice[:48], "peak_likely")) == {"clear"}
    assert (advice[-1].demand["method"], *states(advice[-1:], "peak_likely")) == ("model", "active")


def test_hours_that_are_not_billed_hold_no_peak():
    """Where demand is not billed the chance is 0, and the billed days are learned all the same."""
    table = site(14)
    tariff = TariffSettings(meter="kw", limit=25, periods=[{"days": ["sat", "sun"], "limit": False}])
    model = train(PEAK, table.between(end=day(11)), tariff)
    friday, saturday = (model.predict_latest(table.between(end=day(n, 17.6)))[0]["probability"] for n in (11, 12))

    assert friday > 0.8
    assert saturday == 0


def test_shed_peaks_still_teach():
    """A limit never passed gives no model, unless a sensor says that shedding is why."""
    table = site(8)
    table = replace(table, columns={"kw": table.columns["kw"].clip(max=20), "shed": table.columns["lamps"]})
    with pytest.raises(NotEnoughData, match="never been passed"):
        train(PEAK, table)
    model = train(PEAK, table, TariffSettings(meter="kw", limit=25, shedding="shed"))

    assert model.predict_latest(table.between(end=day(7, 17.6)))[0]["probability"] > 0.8
    assert model.card.inputs == ()


def test_backtest():
    """The model catches peaks that a threshold misses, and projection stands in when it can't learn."""
    result = backtest(site(10), TARIFF, day(7))

    assert (result.method, result.warning.caught, result.warning.false_alarms_per_week) == ("model", 3, 0)
    assert result.threshold.missed >= 2
    assert backtest(site(3), TARIFF, day(1)).method == "projection"
    with pytest.raises(UserError, match="too few readings from 2027-01-09"):
        backtest(site(3), TARIFF, day(5))


def test_staying_on_is_not_free():
    """An alert that never clears catches everything, and pays for each needless hour."""
    replay = PeakReplay(site(8), TARIFF, day(1))
    outcome = replay.warn(np.ones(len(replay.test)), 0.5)

    assert (outcome.caught, outcome.lead_min) == (7, 60)
    assert outcome.false_alarms_per_week == pytest.approx(7 * 17, abs=2)


@pytest.mark.parametrize(("added", "side"), [(2, "above"), (-2, "below")])
def test_unexpected_demand(added, side):
    """A load far smaller than the pump's swing is noticed within the hour, withheld, and cleared when it ends."""
    table = site(8)
    model = train(LOAD, table.between(end=day(7)))
    table.between(day(7, 10), day(7, 13)).columns["kw"][:] += added
    advice = watch(new_advisor(), LOAD, model, table, day(7), day(8))
    alert, seen = advice[12 * 12].alerts["unexpected_demand"], states(advice, "unexpected_demand")
    spans = [span for each in advice for span in each.exclusions]

    assert set(seen[: 10 * 12] + seen[15 * 12 :]) == {"clear"}
    assert set(seen[11 * 12 : 13 * 12]) == {"active"}
    assert side in alert["detail"]
    assert alert["excess_kw"] == pytest.approx(added, abs=1)
    assert 0 < alert["noticeable_kw"] < 2
    assert spans[0].start <= day(7, 10) < day(7, 13) <= spans[-1].end
    assert [span.start for span in spans[1:]] == [span.end for span in spans[:-1]]


def test_a_wild_afternoon_does_not_blind_the_night():
    """One unexplained afternoon in the history raises the threshold around its own hours alone."""
    table = site(8)
    table.between(day(3, 13), day(3, 15)).columns["kw"][:] += 15
    model = train(LOAD, table.between(end=day(7)))
    table.between(day(7, 2), day(7, 4)).columns["kw"][:] += 5

    assert "active" in states(watch(new_advisor(), LOAD, model, table, day(7), day(7, 4)), "unexpected_demand")


def test_a_heater_that_seldom_runs():
    """Its first run can't be judged. After that it is explained, and it doesn't blind the alert."""
    table = site(21)
    heater = np.isin(table.times // HOUR, [day(number, hour) // HOUR for number in (5, 20) for hour in (2, 3)]) * 1.0
    table = replace(
        table,
        columns={**table.select(["lamps", "pump"]).columns, "heater": heater, "kw": table.columns["kw"] + 15 * heater},
    )
    first, second = (
        watch(new_advisor(), LOAD, train(LOAD, table.between(end=day(n))), table, day(n), day(n, 6)) for n in (5, 20)
    )

    assert set(states(first, "unexpected_demand")) == {"clear", "unknown"}
    assert set(states(second, "unexpected_demand")) == {"clear"}
    assert max(each.alerts["unexpected_demand"]["noticeable_kw"] for each in second) < 2


def test_hours_that_were_never_recorded_raise_no_alert():
    """A site that was only ever on by day has nothing to judge the night by."""
    table = site(20)
    model = train(LOAD, table.rows((table.times < day(19)) & (table.times % DAY >= 14 * HOUR)))
    seen = states(watch(new_advisor(), LOAD, model, table, day(19), day(20)), "unexpected_demand")

    assert (set(seen[: 14 * 12]), set(seen[14 * 12 :])) == ({"unknown"}, {"clear"})


@pytest.mark.parametrize(("dead", "state"), [(["pump"], "clear"), (["kw"], "unknown"), (["pump", "lamps"], "unknown")])
def test_dead_sensors_raise_no_alert(dead, state):
    """A missing sensor widens what is tolerated; with no meter or no sensor the alert can't tell."""
    table = site(8)
    model = train(LOAD, table.between(end=day(7)))
    for name in dead:
        table.between(day(7)).columns[name][:] = np.nan

    assert set(states(watch(new_advisor(), LOAD, model, table, day(7), day(8)), "unexpected_demand")) == {state}


def test_a_lasting_change_is_learned_despite_restarts():
    """With a restart and a training every night, the withheld time stops at the cap and the alert ends."""
    table, history = site(14), site(14)
    for each in (table, history):
        each.between(day(7, 2)).columns["kw"][:] += 3
    withheld, evenings, memory = 0, [], Memory()
    for number in range(7, 14):
        model = train(LOAD, history.between(end=day(number)))
        advice = watch(new_advisor(memory=memory), LOAD, model, table, day(number), day(number + 1))
        evenings += states(advice[-1:], "unexpected_demand")
        for span in (span for each in advice for span in each.exclusions):
            history.between(span.start, span.end).columns["kw"][:] = np.nan
        withheld = np.isnan(history.columns["kw"]).sum() * STEP

    assert withheld == pytest.approx(WITHHOLD_AT_MOST, abs=SUSTAINED)
    assert evenings[:3] == ["active"] * 3
    assert evenings[-1] == "clear"
