import json

import numpy as np
import pytest

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR, MINUTE, format_time, parse_time
from edge_agent.plans.points import from_json, series
from edge_agent.plans.settings import JsonLayout
from edge_agent.plans.standing import ROWS_A_DAY, Standing
from edge_agent.plans.timeline import merged, values_at

T = parse_time("2027-01-10")
NAN = np.nan


def read(document, zone="UTC", **layout):
    payload = document if isinstance(document, bytes) else json.dumps(document).encode()
    return from_json(payload, JsonLayout(**layout), zone)


def at_hours(version, hours):
    return values_at(version, T + np.array(hours) * HOUR)


def hourly(first, values):
    return series(T + (first + np.arange(len(values))) * float(HOUR), np.array(values, float))


@pytest.mark.parametrize(
    ("document", "layout"),
    [
        ([{"time": T + HOUR, "value": "off"}, {"time": T * 1000, "value": "1"}], {}),
        (
            {"h": [{"at": "2027-01-10T01:00+01:00", "l": {"x": True}}, {"at": "2027-01-10 01:00", "l": {"x": 0}}]},
            {"path": "h", "time": "at", "value": "l.x"},
        ),
        ({"h": {"t": [T, T + HOUR], "v": ["Full", 0]}}, {"time": "h.t", "value": "h.v", "words": {"full": 1}}),
        ({"time": [T + HOUR, T + 2 * HOUR], "value": [1, 0]}, {"stamp": "end"}),
    ],
)
def test_every_layout_gives_the_same_plan(document, layout):
    np.testing.assert_array_equal(at_hours(read(document, **layout), [-0.1, 0, 0.9, 1.9, 2]), [NAN, 1, 1, 0, NAN])


def test_an_hour_that_a_regular_list_lacks_is_missing_but_a_list_of_changes_holds():
    regular = read([{"time": T + hour * HOUR, "value": hour} for hour in range(24) if hour != 5])
    changes = read([{"time": T + hour * HOUR, "value": on} for hour, on in [(0, 0), (6, 1), (22, 0), (24, None)]])

    np.testing.assert_array_equal(at_hours(regular, [4.5, 5.5, 6]), [4, NAN, 6])
    np.testing.assert_array_equal(at_hours(changes, [5, 21, 23, 25]), [0, 1, 0, NAN])


@pytest.mark.parametrize("step", [MINUTE, 15 * MINUTE, HOUR])
@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
def test_local_times_are_placed_across_a_clock_change(day, step):
    times = parse_time(day, "Europe/Madrid") + np.arange(0, 6 * HOUR, step)
    stamps = [format_time(time, "Europe/Madrid")[:16] for time in times]

    version = read({"time": stamps, "value": list(range(len(times)))}, "Europe/Madrid")

    assert version.times[:-1].tolist() == times.tolist()


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (b"", "It is empty"),
        (b"<html>", "not a JSON"),
        (b"[" * 100_000, "not a JSON"),
        (b" " * 1_000_001, "larger than 1 MB"),
        ([], "list is empty"),
        ({"time": [], "value": []}, "list is empty"),
        ({"hours": [{"start": T}]}, r"no list at time.*hours\[0\].start"),
        ({"time": [T, T + 1], "value": [1]}, "differ in length"),
        ({"time": [6, 22], "value": [1, 0]}, "'6' is not a time"),
        ({"time": [T, T + 1], "value": ["0,5", 0]}, "'0,5' is not a number"),
        ({"time": [T, T + 1], "value": [None, None]}, "null"),
        ({"time": [T, T, T + 1], "value": [1, 0, 0]}, "two values for 2027-01-10"),
        ({"time": [T], "value": [1]}, "one time only"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_plan_is_refused_with_its_cause(document, message):
    with pytest.raises(UserError, match=message):
        read(document)


def test_a_new_version_replaces_the_future_and_blanks_nothing_in_the_past():
    standing = Standing((), None)
    standing.take(hourly(0, [1, 2, 3, 4, 5, 6]), T, is_live=True)

    standing.take(hourly(0, [9, NAN]), T + 4 * HOUR, is_live=True)

    np.testing.assert_array_equal(at_hours(standing.version(T), range(6)), [9, 2, 3, 4, NAN, NAN])


def test_a_retained_copy_does_not_freshen_a_plan_but_a_live_one_does():
    standing, plan = Standing((), 2 * HOUR), hourly(0, [1] * 72)
    standing.take(plan, T, is_live=True)

    standing.take(plan, T + 3 * HOUR, is_live=False)
    assert standing.health(T + 3 * HOUR, "UTC", None)["state"] == "stale"
    assert np.isnan(at_hours(standing.version(T + 3 * HOUR), [4]))
    standing.take(plan, T + 3 * HOUR, is_live=True)
    assert standing.health(T + 3 * HOUR, "UTC", None)["state"] == "ok"


def test_a_plan_that_changes_every_minute_is_stored_less_often_and_ends_up_whole():
    rng, standing, stored = np.random.default_rng(0), Standing((), None), []
    for now in T + np.arange(0.0, DAY, MINUTE):
        standing.take(series(now + np.arange(0.0, 2 * DAY, 900), rng.random(192)), now, is_live=True)
        stored += filter(None, [standing.unstored(now, now)])
    stored += filter(None, [standing.unstored(now, np.inf)])

    assert len(stored) < 300
    assert sum(len(version.times) for version in stored) < ROWS_A_DAY
    hours = np.arange(0, 72, 0.1)
    np.testing.assert_array_equal(at_hours(merged(stored), hours), at_hours(standing.version(now), hours))
