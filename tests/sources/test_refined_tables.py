"""The past of a replay is checked a column at a time."""

import numpy as np

from edge_agent.core.clock import ManualClock
from edge_agent.core.settings import validate
from edge_agent.site import Site
from edge_agent.sources.collector import Collector
from edge_agent.sources.refining import refined
from edge_agent.table import Table

READ = {"mqtt": {"topic": "unused"}}
SENSORS = {
    "total": {"sum": ["net", "pump"], "range": [-1, 9], "frozen_after": "6m"},
    "net": {"sum": ["probe"], "minus": ["plain"]},
    "pump": {"counter": "kwh"},
    "logged": {"sum": ["probe", "plain"], "range": [0, 2]},
    "probe": READ | {"range": [0, 2], "frozen_after": "5m"},
    "plain": READ,
    "kwh": READ,
    "absent": READ | {"frozen_after": "5m"},
}


def test_a_table_is_refined_as_its_ticks_would_be():
    """With gaps, values out of range, frozen runs, a counter's reset, and sums of sums."""
    random = np.random.default_rng(0)
    times = 1.8e9 + random.choice([60, 60, 120, 600], 600).cumsum()
    columns = {name: random.integers(4, size=100).repeat(6) * 0.9 for name in ("probe", "plain", "logged")}
    columns["kwh"] = ((times - times[0]) / 900 % 70).round(2)
    for values in columns.values():
        values[random.integers(600, size=30)] = random.choice([np.nan, np.inf, -5], 30)
    table, row, clock = Table(times, columns), {}, ManualClock(times[0])
    site = validate(Site, {"site": {"name": "a"}, "mqtt": {"url": "mqtt://unused.invalid"}, "sensors": SENSORS})
    collector, frames = Collector(site, site.mqtt, "", clock, recorded=row), []
    for time, values in table.each_row():
        clock.advance(time - clock.time())
        row.update(values)
        frames.append(collector.poll(time, 0))

    at_once = refined(site, table)

    assert {"frozen", "out of range"} <= {frame.missing.get("probe") for frame in frames}
    assert [name for name, values in at_once.columns.items() if np.isnan(values).all()] == ["absent"]
    for name in SENSORS:
        by_tick = np.array([frame.values[name] for frame in frames], float)
        np.testing.assert_allclose(at_once.columns[name], by_tick, atol=1e-9, err_msg=name)
