"""kWh and cost against a direct calculation, minute by minute."""

from collections import defaultdict
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.advice.advisor import PEAK, recipes
from edge_agent.core.errors import UserError
from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, HOUR, parse_time
from edge_agent.table import Table
from edge_agent.tariff.blocks import Metering, Samples
from edge_agent.tariff.calendar import bills_demand, day_edges, limits, prices
from edge_agent.tariff.cost import expected_cost, expected_rise, priced
from edge_agent.tariff.settings import TariffSettings

ZONE = "Europe/Madrid"
MONDAY = parse_time("2027-01-11", ZONE)
NO_COUNTER = Samples(np.empty(0), np.empty(0))
CLOCK_CHANGES = [
    ("Europe/Madrid", "2027-03-27", 23),
    ("Europe/Madrid", "2027-10-30", 25),
    ("America/Santiago", "2027-09-04", 23),
    ("Australia/Lord_Howe", "2027-04-03", 24.5),
]


def tariff(**keys):
    return validate(TariffSettings, {"meter": "kw", **keys})


def costs(flow, known, edges):
    cells = priced(flow, known, edges)
    return cells.sums(edges, cells.imported, cells.exported, cells.per_hour, cells.unread, cells.unpriced)


def total(terms, times, kw, counter=NO_COUNTER):
    start, end = times[0], times[-1] + 60
    flow, _ = Metering(terms, ZONE, 60).flow(Samples(times[~np.isnan(kw)], kw[~np.isnan(kw)]), counter)
    return costs(flow, prices(terms, start, end, ZONE), np.array([start, end]))[0].tolist()


@pytest.mark.parametrize(("zone", "eve", "hours"), CLOCK_CHANGES)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), window=st.sampled_from(["15m", "1h"]), has_counter=st.booleans())
def test_costs_equal_a_direct_calculation(zone, eve, hours, seed, window, has_counter):
    """Across both clock changes, with negative prices, export, periods, a plan with holes, and an outage."""
    random = np.random.default_rng(seed)
    start = parse_time(eve, zone)
    times = start + 60.0 * np.arange(60 * 60)
    kw = random.uniform(-20, 40, len(times))
    kwh = 500 + np.append(0, np.maximum(kw, 0).cumsum()) / 60
    spot = np.where(random.random(240) < 0.05, np.nan, random.uniform(-0.2, 0.4, 240))
    read = np.ones(len(times) + 1, dtype=bool)
    read[(lost := random.integers(3000)) : lost + random.integers(70, 300)] = False
    night = {"hours": "22:10-02:30", "price": -0.03}
    sunday = {"days": ["sun"], "price": 0.11, "export_price": "spot"}
    terms = tariff(window=window, price="spot", export_price=0.05, periods=[night, sunday])

    expected = defaultdict(lambda: np.zeros(5))
    for row, time in enumerate(times.tolist()):
        local = datetime.fromtimestamp(time, ZoneInfo(zone))
        is_night, is_sunday = not "02:30" <= f"{local:%H:%M}" < "22:10", local.weekday() == 6
        buy = -0.03 if is_night else 0.11 if is_sunday else spot[row // 15]
        sell = spot[row // 15] if is_sunday else 0.05
        cost = kw[row] / 60 * (buy if kw[row] >= 0 else sell)
        minute = [max(kw[row], 0) / 60, max(-kw[row], 0) / 60, np.nan_to_num(cost), 0, np.isnan(cost) / 60]
        expected[local.date()] += minute if read[row] else [0, 0, 0, 1 / 60, 0]

    end = times[-1] + 60
    counter = Samples(np.append(times, end)[read], kwh[read]) if has_counter else NO_COUNTER
    flow, _ = Metering(terms, zone, 60).flow(Samples(times[read[:-1]], kw[read[:-1]]), counter)
    planned = Table(start + 900.0 * np.arange(240), {"spot": spot})
    edges = day_edges(start, end, zone)

    assert np.diff(edges)[1] == hours * HOUR
    found = costs(flow, prices(terms, start, end, zone, planned), edges)
    np.testing.assert_allclose(found, list(expected.values()), atol=1e-6)


def test_nothing_known_is_not_zero():
    terms, times = tariff(price="spot"), MONDAY + 60.0 * np.arange(60)

    unread, unpriced = total(terms, times, np.full(60, np.nan)), total(terms, times, np.full(60, 6.0))

    np.testing.assert_allclose(unread, [np.nan, np.nan, np.nan, 1, 0])
    np.testing.assert_allclose(unpriced, [6, 0, np.nan, 0, 1])


def test_garbled_readings_are_not_billed_without_a_limit():
    """But a heater that runs for one minute is."""
    times, kw = MONDAY + 60.0 * np.arange(60), np.full(60, 6.0)
    kw[[10, 20, 30]] = 65535, -32768, 120
    replaced = Samples(times, 100 + np.arange(60) / 10 + 90_000 * (np.arange(60) > 40))

    spiked = total(tariff(price=1, export_price=1), times, kw)

    assert spiked == pytest.approx([5.7 + 2, 0, 5.7 + 2, 2 / 60, 0])
    assert total(tariff(price=1), times, np.full(60, 6.0), replaced)[0] == pytest.approx(6)


def test_uneven_samples_leave_no_holes():
    """A site that ticks every 45 s keeps the first tick of each minute."""
    times = MONDAY + np.ceil(np.arange(61) * 60 / 45) * 45

    assert total(tariff(price=1), times, np.full(61, 6.0))[3] == 0


def test_a_curve_has_no_cost_unless_all_of_it_has_a_price():
    """And an even chance of buying and of selling doesn't cancel out."""
    terms = tariff(export_price=0.1, periods=[{"days": ["mon"], "price": 0.3}])
    cuts, scenarios = MONDAY + 12.0 * HOUR * np.arange(4), np.array([[10.0, -5, 10], [10, 5, 10]])
    known = prices(terms, cuts[0], cuts[-1], ZONE)

    assert expected_cost(cuts[:3], scenarios[:, :2], known) == pytest.approx(36 + (18 - 6) / 2)
    assert expected_cost(cuts, scenarios, known) is None


def test_only_what_passes_the_months_billed_peak_adds_to_it():
    """A new month starts from nothing, and the hours with `limit = false` count on neither side."""
    terms = tariff(demand_charge=9, periods=[{"hours": "6-7", "limit": False}])
    february = parse_time("2027-02-01", ZONE)
    past = Samples(MONDAY + HOUR * np.array([1.0, 2, 6]), np.array([30, np.nan, 80]))
    starts, scenarios = february + HOUR * np.array([-1.0, 0, 6]), np.array([[20.0, 5, 90], [36, 7, 90]])

    assert expected_rise(starts, scenarios, past, terms, ZONE) == pytest.approx(6 / 2 + 6)


def test_a_period_changes_only_the_keys_that_it_has():
    periods = [{"hours": "0-12", "price": 0.1}, {"hours": "6-18", "limit": False}]
    terms, starts = tariff(limit=40, periods=periods), MONDAY + np.arange(0, DAY, 6.0 * HOUR)

    assert limits(terms, starts, ZONE).tolist() == [40, np.inf, np.inf, 40]
    assert bills_demand(terms, starts, ZONE).tolist() == [True, False, False, True]


def test_prices_have_no_say_in_the_peak_model():
    plain = tariff(limit=40, periods=[{"hours": "6-18", "limit": 30}])
    periods = [{"days": ["sun"], "price": 0.1}, {"hours": "6-18", "limit": 30, "price": 0.3}]

    assert recipes("kw", tariff(limit=40, price=0.2, periods=periods)) == recipes("kw", plain)
    assert PEAK not in recipes("kw", tariff(price=0.2))


@pytest.mark.parametrize("price", ["0,21", "0.21", "€0.21", True, float("nan"), [0.2]])
def test_a_price_that_is_no_number_is_refused(price):
    with pytest.raises(UserError, match=r"^price: .* is not a price"):
        tariff(price=price)
