"""Block means against a direct calculation, and what is published about them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.advice.advisor import PEAK, Advisor
from edge_agent.advice.backtest import heading_over
from edge_agent.advice.bill import Billing, Metered
from edge_agent.advice.settings import AlertSettings, TariffSettings
from edge_agent.core.errors import UserError
from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, HOUR, format_time, parse_time
from edge_agent.table import Frame, Table
from edge_agent.tariff.blocks import block_means
from edge_agent.tariff.calendar import prices

ZONE = "Europe/Madrid"
MONDAY = parse_time("2027-01-11", ZONE)


def tariff(**settings):
    return validate(TariffSettings, {"meter": "kw", "limit": 40, **settings})


def advisor(counter=None, period=60, zone=ZONE, **settings):
    return Advisor(tariff(counter=counter, **settings), AlertSettings(), zone=zone, period=period)


def metered(start, count, period=60, seed=0):
    """Random demand that is constant between ticks, and the counter that it drives."""
    kw = np.random.default_rng(seed).uniform(5, 35, count)
    kwh = 1000 + np.concatenate([[0], kw.cumsum()[:-1]]) * period / HOUR
    return Table(start + period * np.arange(count, dtype=float), {"kw": kw, "kwh": kwh}, ZONE)


def tick(advisor, time, trusted=True, **values):
    return advisor.step(Frame(time, values, clock_trusted=trusted), {}, {}, {})


def run(advisor, table):
    rows = zip(table.times.tolist(), *(column.tolist() for column in table.columns.values()), strict=True)
    return [
        tick(
            advisor, time, **{name: None if np.isnan(x) else x for name, x in zip(table.columns, row, strict=True)}
        ).demand
        for time, *row in rows
    ]


def close(value):
    return pytest.approx(value, abs=1e-3)


@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
@pytest.mark.parametrize("counter", [None, "kwh"])
@pytest.mark.parametrize("minutes", [15, 60])
def test_means_through_daylight_saving(day, counter, minutes):
    """Every block of a night that loses or repeats an hour has its true length, mean and place in the peak."""
    table = metered(parse_time(day, ZONE), 300)
    kw = table.columns["kw"]

    for row, demand in enumerate(run(advisor(counter, window=f"{minutes}m"), table)):
        first = row - row % minutes
        assert parse_time(demand["block_start"]) == table.times[first]
        assert parse_time(demand["block_end"]) == table.times[first] + minutes * 60
        assert demand["mean_kw"] == close(kw[first : max(row, first + 1) if counter else row + 1].mean())
        assert demand["month_peak_kw"] == (close(kw[:first].reshape(-1, minutes).mean(1).max()) if first else None)
        if first:
            highest = kw[:first].reshape(-1, minutes).mean(1).argmax() * minutes
            assert demand["billed_peak_start"] == format_time(table.times[highest])


def test_blocks_follow_the_wall_clock():
    """Where the zone's offset is not a whole block, blocks still begin on the local hour."""
    demand = tick(advisor(zone="Asia/Kolkata", window="1h"), parse_time("2027-01-11T10:10:00Z"), kw=1.0).demand

    assert demand["block_start"] == "2027-01-11T09:30:00Z"


def test_the_counter_wins_over_samples():
    """Load that falls between the power samples is billed all the same."""
    table = metered(MONDAY, 16)
    truth = table.columns["kw"][:15].mean()
    table.columns["kw"][:] = 1

    assert run(advisor("kwh"), table)[-1]["month_peak_kw"] == close(truth)


@pytest.mark.parametrize("fault", ["reset", "replaced", "zero", "stuck", "missed"])
def test_counter_faults(fault):
    """A counter that resets, jumps, reads 0 for a while, sticks or is missed leaves the block's mean right."""
    table = metered(MONDAY, 16)
    kw, kwh = table.columns.values()
    truth = kw[:15].mean()
    match fault:
        case "reset":
            kwh[7:] -= kwh[7]
        case "replaced":
            kwh[7:] += 50_000
        case "zero":
            kwh[5:8], kw[5:8] = 0, 0
        case "stuck":
            kwh[:] = kwh[0]
        case "missed":
            kwh[2:13], kw[2:13] = np.nan, np.nan

    assert run(advisor("kwh"), table)[-1]["month_peak_kw"] == close(truth)


def test_a_slow_counter_is_placed_at_its_own_time():
    """A counter that reports every five minutes, off the block's edge, gives the true mean of a steady load."""
    watching = advisor("kwh")
    for minute in range(50):
        age = (minute - 2) % 5 * 60
        values = {"kw": 12.0, "kwh": 100 + 12 * (minute * 60 - age) / HOUR}
        demand = watching.step(Frame(MONDAY + minute * 60, values, ages={"kwh": age}), {}, {}, {}).demand

        assert demand["mean_kw"] == close(12)
    assert demand["month_peak_kw"] == close(12)


@given(st.sets(st.integers(0, 14)))
def test_missed_polls(missed):
    """Without a counter, a block's mean is that of its samples, or unknown if over a third are missing."""
    table = metered(MONDAY, 16)
    kw = table.columns["kw"]
    kw[list(missed)] = np.nan

    assert run(advisor(), table)[-1]["month_peak_kw"] == (close(np.nanmean(kw[:15])) if len(missed) <= 5 else None)


def test_a_long_outage_is_not_spread_over_blocks():
    """The counter can't say which of several blocks took the energy, so they are unknown."""
    table = metered(MONDAY, 50)
    demand = run(advisor("kwh"), table.rows(np.r_[0:5, 40:50]))

    assert demand[5]["mean_kw"] is None
    assert demand[-1]["month_peak_kw"] is None
    assert demand[-1]["mean_kw"] == close(table.columns["kw"][45:49].mean())


@given(stop=st.integers(1, 70), down=st.integers(0, 20), counter=st.sampled_from([None, "kwh"]))
def test_a_restart_changes_nothing(stop, down, counter):
    """Warmed from history, a new advisor says what one that kept running would."""
    table = metered(MONDAY, 100, seed=stop)
    before, after = table.rows(slice(stop)), table.rows(slice(stop + down, None))
    steady, restarted = advisor(counter), advisor(counter)
    run(steady, before)
    sensors, start = restarted.history_needed(after.times[0])
    restarted.warm(before.between(start).select(sensors))

    for ours, expected in zip(run(restarted, after), run(steady, after), strict=True):
        assert ours.pop("shed") == expected.pop("shed")
        assert ours == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("counter", [None, "kwh"])
def test_a_fast_site_restarts_from_minutes(counter):
    """History has one row a minute, which is enough for a site that ticks every five seconds."""
    table = metered(MONDAY, 181, period=5)
    kw = table.columns["kw"]
    restarted = advisor(counter, period=5)
    restarted.warm(table.rows(slice(0, 120, 12)))
    truth = kw[:180].mean() if counter else np.r_[kw[:120:12].repeat(12), kw[120:180]].mean()

    assert run(restarted, table.rows(slice(120, None)))[-1]["month_peak_kw"] == close(truth)


def test_the_peak_belongs_to_its_local_month():
    """The month's peak survives a restart weeks later, and ends at local midnight on the first."""
    february = parse_time("2027-02-01", ZONE)
    table = metered(february - 20 * DAY, 20 * 1440 + 20)
    table.columns["kw"][30:45] = 77
    restarted = advisor()
    restarted.warm(table.between(restarted.history_needed(february - 60)[1], february - 60))
    demand = run(restarted, table.between(february - 60))

    assert [demand[row]["month_peak_kw"] for row in (0, 1, 16)] == [77, None, close(table.columns["kw"][-20:-5].mean())]


@pytest.mark.parametrize("step", [-400 * DAY, -240, 70 * 365 * DAY])
def test_clock_steps_make_no_peak(step):
    """A clock that steps and comes back neither invents a peak from the counter nor loses the real one."""
    watching = advisor("kwh")
    for minute in range(120):
        time = MONDAY + minute * 60 + step * (40 <= minute < 70)
        demand = tick(watching, time, kw=12.0, kwh=100 + minute * 0.2).demand

        assert (demand["mean_kw"] or 0) <= 12.001
    assert demand["month_peak_kw"] == demand["mean_kw"] == close(12)


@pytest.mark.parametrize("blind", [{"kw": None}, {"kw": 10.0, "trusted": False}])
def test_unknown_is_never_clear(blind):
    """With a dead meter or an untrusted clock there is no projection, and the alert can't tell."""
    watching = advisor()
    assert tick(watching, MONDAY, kw=10.0).alerts["peak_likely"] == {"state": "clear"}
    advice = tick(watching, MONDAY + 60, **blind)

    assert advice.alerts["peak_likely"]["state"] == "unknown"
    assert [advice.demand[key] for key in ("projected_kw", "headroom_kw", "probability")] == [None] * 3
    json.dumps(advice.demand, allow_nan=False)


def test_headroom_is_what_closes_the_block_at_the_limit():
    """Adding the headroom to the present demand for the rest of the block gives exactly the limit."""
    watching = advisor()
    for minute in range(6):
        demand = tick(watching, MONDAY + minute * 60, kw=10.0 if minute < 5 else 25.0).demand

    assert (demand["projected_kw"], demand["probability"], demand["method"]) == (20, 0, "projection")
    assert (5 * 10 + 10 * (25 + demand["headroom_kw"])) / 15 == close(40)


@pytest.mark.parametrize(
    ("time", "limit"),
    [("01-11T12:00", 40), ("01-11T22:00", 60), ("01-12T05:59", 60), ("01-16T23:00", None), ("07-12T12:00", 25)],
)
def test_limits_by_time(time, limit):
    """The first period that holds the block gives its limit."""
    periods = [
        {"days": ["Saturday", "sun"], "limit": False},
        {"hours": "22:00-06:00", "limit": 60},
        {"months": [7, 8], "limit": 25},
    ]

    assert tick(advisor(periods=periods), parse_time(f"2027-{time}", ZONE), kw=1.0).demand["limit_kw"] == limit


@pytest.mark.parametrize(
    "coming", [{"periods": [{"hours": "8-20", "limit": 20}]}, {"schedules": [{"hours": "8-20", "kw": 15}]}]
)
def test_projection_sees_the_calendar(coming):
    """A lower limit or a scheduled load raises the warning an hour ahead, with no model."""
    watching = advisor(**coming)
    states = [tick(watching, MONDAY + 7 * HOUR + at, kw=30.0).alerts["peak_likely"]["state"] for at in (-900, 0)]

    assert states == ["clear", "active"]


def test_rows_that_straddle_blocks():
    """Ten-minute rows are shared between fifteen-minute blocks by time."""
    table = Table(MONDAY + 600.0 * np.arange(3), {"kw": np.array([3.0, 6, 12])}, ZONE)

    assert block_means(table, tariff())[1] == close([4, 10])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": "7m"}, "window: A billing block"),
        ({"limit": None}, "Give the limit"),
        ({"periods": [{"hours": "8am-5pm", "limit": 3}]}, "periods.0.hours: '8am-5pm' is not a span"),
        ({"schedules": [{"days": ["lunes"], "kw": 3}]}, "'lunes' is not a day"),
    ],
)
def test_bad_tariffs_are_explained(settings, message):
    """A mistake in [tariff] is named with its place."""
    with pytest.raises(UserError, match=message):
        tariff(**settings)


def modelled(watching, time, kw, chance=0.04):
    return watching.step(Frame(time, {"kw": kw}), {PEAK: [{"probability": chance}]}, {}, {})


def test_the_meter_outranks_the_model():
    """A block that is heading over its limit is a peak at once, whatever the model says."""
    watching = advisor(limit=9)
    assert modelled(watching, MONDAY - 60, 5.0).demand["probability"] == 0.04

    advice = modelled(watching, MONDAY, 14.0)

    assert (advice.demand["probability"], advice.demand["method"]) == (1, "projection")
    assert "ends at 00:15 is heading for 14 kW, over its limit of 9 kW" in advice.alerts["peak_likely"]["detail"]


def test_a_warning_that_is_wearing_off_says_so():
    """While hysteresis holds the alert, its text has the chance that is published beside it."""
    watching = advisor()
    modelled(watching, MONDAY, 5.0, chance=0.6)

    detail = modelled(watching, MONDAY + 60, 5.0).alerts["peak_likely"]["detail"]

    assert detail == (
        "The chance of passing the limit of 40 kW by 01:15 has fallen to 4%. Demand is 5 kW. "
        "If it stays so, this warning ends soon."
    )


def test_peak_imminent_says_what_to_shed_until_it_is_too_late():
    """It comes with ten minutes left, and never asks for more than is running."""
    watching = advisor(limit=9)
    alerts = [tick(watching, MONDAY + minute * 60, kw=14.0).alerts["peak_imminent"] for minute in range(16)]

    assert [alert["state"] for alert in alerts] == ["clear"] * 5 + ["active"] * 11
    assert "Shed 7.5 kW now" in alerts[5]["detail"]
    assert ["too late" in alert["detail"] for alert in alerts[9:]] == [False] + [True] * 5 + [False]


def test_peak_imminent_outlasts_an_outage_only_within_its_block():
    """In the next block it can't tell, until the meter is back and over the limit."""
    watching = advisor()
    readings = [58.0] * 13 + [None] * 8 + [35.0] * 2 + [58.0] * 2
    advice = [tick(watching, MONDAY + minute * 60, kw=kw) for minute, kw in enumerate(readings)]
    alerts = [each.alerts["peak_imminent"] for each in advice]

    assert [alert["state"] for alert in alerts[12:]] == ["active"] * 3 + ["unknown"] * 8 + ["active"] * 2
    assert advice[-1].demand["projected_kw"] is None
    assert "Demand is 58 kW, over the limit of 40 kW" in alerts[-1]["detail"]


def test_peak_imminent_is_early_for_a_large_load_and_ends_with_shedding():
    """A load that would lose the block within five minutes can't wait."""
    watching = advisor(limit=9)
    states = [tick(watching, MONDAY + at, kw=kw).alerts["peak_imminent"]["state"] for at, kw in [(0, 40.0), (60, 2.0)]]

    assert states == ["active", "clear"]


@pytest.mark.parametrize("counter", [None, "kwh"])
def test_export_is_not_negative_demand(counter):
    """Only import is billed, and a load that is added first uses up the export."""
    watching = advisor(counter)
    for minute in range(6):
        demand = tick(watching, MONDAY + minute * 60, kw=-900.0, kwh=50.0).demand

    assert [demand[key] for key in ("mean_kw", "projected_kw", "headroom_kw")] == [0, 0, 900 + 60]


@pytest.mark.parametrize("row", [0, 7, 14])
def test_a_garbled_sample_is_no_peak(row):
    """Even on a site's first day."""
    table = Table(MONDAY + 60.0 * np.arange(17), {"kw": np.full(17, 12.0)}, ZONE)
    table.columns["kw"][row] = 6553.5

    assert run(advisor(), table)[-1]["month_peak_kw"] == 12


@pytest.mark.parametrize("minutes", [5, 15, 60])
def test_live_minutes_after_a_coarse_log(minutes):
    """Each row stands for its own step, in a restart and in training alike."""
    coarse = MONDAY + np.arange(0, 10 * DAY, minutes * 60.0)
    live = MONDAY + 10 * DAY + 60.0 * np.r_[0:12, 40:61]
    kw = np.r_[np.full(len(coarse), 5.0), np.full(11, 14.0), 2, np.ones(21)]
    table = Table(np.r_[coarse, live], {"kw": kw}, ZONE)
    restarted = advisor()
    restarted.warm(table)

    assert tick(restarted, live[-1] + 60, kw=1.0).demand["month_peak_kw"] == close(13)
    assert block_means(table, tariff())[1][:961].tolist() == close([5] * 960 + [13])


@pytest.mark.parametrize("period", [60, 300, 600])
def test_the_backtest_projects_as_the_daemon_does(period):
    table = metered(MONDAY, 200, period)
    live = [demand["projected_kw"] > 20 for demand in run(advisor(period=period, limit=20), table)]

    assert heading_over(table, tariff(limit=20)).tolist() == live


@pytest.mark.parametrize("rows_before_a_restart", [0, 100])
def test_the_billed_peak_is_that_of_the_bill(rows_before_a_restart):
    """It leaves out the blocks with `limit = false`, which `month_peak_kw` counts."""
    periods = [{"hours": "00:00-01:00", "limit": False}]
    table, watching = metered(MONDAY, 121), advisor(periods=periods)
    table.columns["kw"][15:30] = 60
    watching.warm(table.rows(slice(rows_before_a_restart)))

    demand = run(watching, table.rows(slice(rows_before_a_restart, None)))[-1]

    billing, edges = Billing(tariff(periods=periods), ZONE, 60), table.times[[0, -1]]
    peak = billing.bill(Metered(table), prices(billing.tariff, *edges, ZONE), edges, edges[1]).blocks.peak()
    assert (demand["billed_peak_kw"], demand["billed_peak_start"]) == (close(peak.kw), format_time(peak.start))
    assert demand["billed_peak_kw"] < demand["month_peak_kw"] == 60
