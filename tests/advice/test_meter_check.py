"""Which readings the meter's check believes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.advice.meter.check import MeterCheck
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.simulator.greenhouse import START, simulate
from edge_agent.table import Frame, Table

BEGIN, END = START + 6 * DAY + 1 * HOUR, START + 8 * DAY + 12 * HOUR
STEPS = [MINUTE, 15 * MINUTE, HOUR]
_MINUTES = simulate(10).columns["power_kw"]


def site(step, change=lambda kw, hour: kw, counter=lambda kw: kw):
    """Ten days of means, changed from BEGIN to END. The counter goes by the unchanged load."""
    true = _MINUTES.reshape(-1, step // MINUTE).mean(axis=1).round(3)
    times = START + step * np.arange(len(true))
    during, kw, counted = (times >= BEGIN) & (times < END), true.copy(), true.copy()
    kw[during], counted[during] = change(true[during], times[during] % DAY / HOUR), counter(true[during])
    return Table(times, {"kw": kw, "kwh": (100 + np.r_[0, counted.cumsum()[:-1]] * step / HOUR).round(2)})


def spans(table, counter=None, trusted=()):
    check = MeterCheck("kw", counter, "UTC", trusted)
    check.add_table(table)
    return check.take_spans()


def sun(hour):
    return np.maximum(np.sin((hour - 6) / 12 * np.pi), 0)


FAULTS = {
    "W": (lambda kw, hour: kw * 1000, HOUR),
    "MW": (lambda kw, hour: kw / 1000, DAY),
    "reversed": (lambda kw, hour: -kw, HOUR),
    "stuck": (lambda kw, hour: 0.87 + 0 * kw, 6 * HOUR),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_one_span_from_its_first_reading_to_its_last(fault, step):
    change, within = FAULTS[fault]
    table = site(step, change)

    (span,) = spans(table)

    assert span.start == BEGIN
    assert END - step < span.end <= END + HOUR
    assert spans(table.between(end=BEGIN + within + 1))


@pytest.mark.parametrize("restart", [BEGIN - HOUR, BEGIN + 2 * HOUR, END - HOUR, END + DAY])
@pytest.mark.parametrize("fault", [*FAULTS, "counter"])
def test_going_on_from_a_bookmark_finds_what_reading_everything_finds(fault, restart):
    step = 15 * MINUTE
    table = site(step, FAULTS[fault][0]) if fault in FAULTS else site(step, counter=lambda kw: 3 * kw)
    whole, resumed = (MeterCheck("kw", "kwh", "Europe/Madrid") for _ in range(2))
    whole.add_table(table.between(end=restart))
    mark = whole.bookmark
    whole.add_table(table.between(restart))

    resumed.resume(mark, table.between(mark.recent_from, mark.time))
    resumed.add_table(table.between(mark.time))

    assert START + 3 * DAY < mark.time < BEGIN
    assert resumed.take_spans() == whole.take_spans() != []
    assert resumed.bookmark.days == whole.bookmark.days


def test_a_scale_of_ten_is_found_after_a_day():
    kw = np.tile(np.r_[np.full(12, 2.0), np.full(12, 8.0)], 10) * np.random.default_rng(0).normal(1, 0.05, 240)
    kw[144:] *= 10

    assert [span.start for span in spans(Table(START + HOUR * np.arange(240.0), {"kw": kw}))] == [START + 6 * DAY]


CHANGES = {
    "nothing": lambda kw, hour: kw,
    "shutdown": lambda kw, hour: 0 * kw,
    "standby": lambda kw, hour: 0.05 + 0 * kw,
    "noise around 0": lambda kw, hour: np.random.default_rng(0).normal(0, 0.02, len(kw)),
    "lamps": lambda kw, hour: kw + 30 * ((hour >= 4) & (hour < 20)),
    "PV": lambda kw, hour: kw - 40 * sun(hour),
    "season": lambda kw, hour: 3 * kw,
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_real_change_is_believed(change, step):
    assert spans(site(step, CHANGES[change])) == []


def test_a_reversed_meter_is_found_on_a_site_with_pv():
    table = site(15 * MINUTE)
    kw = table.columns["kw"] - 20 * sun(table.times % DAY / HOUR)
    noon = START + 6.5 * DAY

    (span,) = spans(replace(table, columns={"kw": np.where(table.times < noon, kw, -kw)}))

    assert noon - 8 * HOUR < span.start <= noon
    assert span.end > table.times[-1]


def test_a_load_that_stops_under_new_pv_is_no_reversal():
    """The meter then goes from 6 kW to -6 kW at once, but it had already exported before the load started."""
    times = START + 5 * MINUTE * np.arange(6 * 288.0)
    hour, is_new = times % DAY / HOUR, times > START + 5 * DAY
    kw = 4 + 12 * ((hour >= 10) & (hour < 12.5)) + np.random.default_rng(0).normal(0, 0.05, len(times))

    assert spans(Table(times, {"kw": kw - 10 * sun(hour) * is_new})) == []


def test_the_first_lamps_of_a_meter_without_noise_are_no_fault():
    times = START + 15 * MINUTE * np.arange(960.0)
    hour, heat = times % DAY / HOUR, np.random.default_rng(0).uniform(1, 20, 960)
    kw = np.where(hour < 4, heat, 11.2 * ((times > BEGIN) & (hour >= 6) & (hour < 22)))

    assert spans(Table(times, {"kw": kw})) == []


@pytest.mark.parametrize("step", STEPS)
def test_the_counter_is_a_second_opinion(step):
    """A power that is three times off is suspect. A counter that stops doesn't take the power with it."""
    (wrong,) = spans(site(step, lambda kw, hour: 3 * kw), "kwh")
    (stopped,) = spans(site(step, counter=lambda kw: 0 * kw), "kwh")

    assert spans(site(step), "kwh") == []
    assert (wrong.sensors, stopped.sensors) == (("kw", "kwh"), ("kwh",))
    assert wrong.start == pytest.approx(BEGIN, abs=max(6 * step, HOUR))
    assert wrong.end == pytest.approx(END, abs=max(6 * step, HOUR))


def test_a_constant_that_the_counter_confirms_is_real():
    assert spans(site(15 * MINUTE, lambda kw, hour: 6 + 0 * kw, lambda kw: 6 + 0 * kw), "kwh") == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_trusted_change_is_not_flagged_again(fault):
    table = site(HOUR)
    kw = np.r_[table.columns["kw"], FAULTS[fault][0](table.columns["kw"], None)]
    table = Table(START + HOUR * np.arange(480.0), {"kw": kw})
    (span,) = spans(table)

    assert spans(table, trusted=[span.start]) == []


def test_one_garbled_sample_is_left_out_without_an_alert():
    check = MeterCheck("kw", None, "UTC")
    check.add_table(site(MINUTE).between(end=BEGIN))
    states = []
    for frame in Frame(BEGIN, {"kw": 6553.5}), Frame(BEGIN + MINUTE, {"kw": 6.0}):
        check.add_frame(frame)
        states.append(check.alert(frame)["state"])

    assert states == ["unknown", "clear"]
    assert check.take_spans() == [(BEGIN, BEGIN + MINUTE, ("kw",))]


_VALUES = st.sampled_from([0.0, 1e-9, 0.004, 1.0, 5.0, -5.0, 5e3, -1e12])


@settings(max_examples=40)
@given(st.lists(st.tuples(_VALUES, _VALUES, st.sampled_from([60, 3600, 90_000]), st.integers(1, 30)), max_size=30))
def test_any_readings_give_an_alert(runs):
    check, time = MeterCheck("kw", "kwh", "Europe/Madrid"), START
    for kw, kwh, step, count in runs:
        for _ in range(count):
            time += step
            check.add_frame(frame := Frame(time, {"kw": kw, "kwh": kwh}))

            json.dumps(check.alert(frame), allow_nan=False)
    assert all(span.start < span.end for span in check.take_spans())


def test_a_garbled_sample_is_left_out_between_whole_minutes_too():
    """With a period under a minute, it would otherwise shed every load and become the month's peak."""
    check = MeterCheck("kw", None, "UTC")
    check.add_table(site(HOUR).between(end=BEGIN))
    hidden = []
    for second, kw in (0, 3), (10, 3000), (20, 3):
        check.add_frame(Frame(BEGIN + second, {"kw": kw}))
        hidden.append(check.hidden)

    assert hidden == [(), ("kw",), ()]
