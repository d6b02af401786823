"""From the versions of plans to tables. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge_agent.core.times import HOUR, MINUTE
from edge_agent.history.plans import Version
from edge_agent.models.load.draw import Draw, Draws
from edge_agent.plans.settings import SCHEDULES
from edge_agent.table import Floats, Mask, Table
from edge_agent.tariff.calendar import prices, scheduled
from edge_agent.tariff.settings import TariffSettings

NOTHING = Version(-np.inf, np.empty(0), np.empty(0))
NOTICE = 12 * HOUR
"""About how far ahead an outlook looks. A plan that changed with less notice was a wrong plan to it."""


@dataclass(frozen=True, eq=False)
class Plans:
    """A site's plans. The daemon makes a new one whenever a plan changes, so any thread may read it."""

    versions: Mapping[str, Sequence[Version]] = field(default_factory=dict)
    zone: str = "UTC"
    max_ages: Mapping[str, float] = field(default_factory=dict)
    tariff: TariffSettings | None = None

    @property
    def names(self) -> list[str]:
        return [*self.versions, *([SCHEDULES] if self.tariff and self.tariff.schedules else [])]

    def table(self, start: float, end: float, names: Iterable[str] | None = None, known_at: float = np.inf) -> Table:
        """The plans from `start`, which is the first row, up to `end`. The last row is at `end`, and all NaN.

        A value holds from its stamp to the next row, and NaN is missing. `known_at` leaves out what arrived later.
        """
        series = {name: self._series(name, start, end, known_at) for name in (self.names if names is None else names)}
        times = np.unique(np.concatenate([[start, end], *(own.times for own in series.values())]))
        times = times[(times >= start) & (times <= end)]
        columns = {name: np.where(times < end, values_at(own, times), np.nan) for name, own in series.items()}
        return Table(times, columns, self.zone)

    def prices(self, start: float, end: float) -> Table:
        """The tariff's prices, for `tariff.cost`."""
        assert self.tariff
        return prices(self.tariff, start, end, self.zone, self.table(start, end, self.tariff.price_plans))

    def as_planned(self, start: float, end: float) -> Table:
        """As `table`, but each time as it was planned NOTICE before. What had no plan by then has its last."""
        earlier = {
            name: [since(each, max(each.received + NOTICE, each.times[0])) for each in own]
            for name, own in self.versions.items()
        }
        then, last = replace(self, versions=earlier).table(start, end), self.table(start, end)
        times = np.union1d(then.times, last.times)
        pairs = {name: (then.at(name, times, np.inf), last.at(name, times, np.inf)) for name in self.names}
        return Table(times, {name: np.where(np.isnan(a), b, a) for name, (a, b) in pairs.items()}, self.zone)

    def _series(self, name: str, start: float, end: float, known_at: float) -> Version:
        if name == SCHEDULES and self.tariff and self.tariff.schedules:
            minutes = np.arange(start // MINUTE * MINUTE, end, MINUTE, dtype=float)
            return without_repeats(Version(-np.inf, minutes, scheduled(self.tariff, minutes, self.zone)))
        known = merged([version for version in self.versions.get(name, ()) if version.received <= known_at])
        stale_from = known.received + self.max_ages.get(name, np.inf) if np.isfinite(known.received) else np.inf
        return merged([known, withdrawal(stale_from)]) if stale_from < known_at < np.inf else known


def with_schedules(draws: Draws) -> Draws:
    """The schedules' plan is in kW already."""
    return {**draws, SCHEDULES: Draw(sensors=(SCHEDULES,), kw=1)}


def withdrawal(time: float) -> Version:
    """The version that leaves nothing planned from a time on."""
    return Version(time, np.array([time]), np.array([np.nan]))


def merged(versions: Sequence[Version]) -> Version:
    """The latest word on every time."""
    if len(versions) < 2:
        return versions[0] if versions else NOTHING
    times, values, replaced_from = [], [], np.inf
    for version in reversed(versions):
        kept = version.times.searchsorted(replaced_from)
        times.append(version.times[:kept])
        values.append(version.values[:kept])
        replaced_from = version.times[0] if kept else replaced_from
    return Version(versions[-1].received, np.concatenate(times[::-1]), np.concatenate(values[::-1]))


def values_at(version: Version, times: Floats) -> Floats:
    return np.append(np.nan, version.values)[version.times.searchsorted(times, side="right")]


def since(version: Version, start: float) -> Version:
    """The part from `start` on."""
    times = np.append(start, version.times[version.times > start])
    return Version(version.received, times, values_at(version, times))


def keeping_past(old: Version, new: Version, now: float) -> Version:
    """`new`, but a past value is replaced only by another value. A source may drop the hours that are over."""
    times = np.union1d(new.times, np.append(old.times, now))
    times = times[times >= new.times[0]]
    values = values_at(new, times)
    values = np.where(np.isnan(values) & (times < now), values_at(old, times), values)
    return without_repeats(Version(now, times, values))


def news(old: Version, new: Version) -> Version | None:
    """The part of `new` from where it first differs from `old`, if it does."""
    times = np.union1d(old.times, new.times)
    times = times[times >= new.times[0]]
    differing = times[_differ(values_at(old, times), values_at(new, times))]
    return since(new, differing[0]) if len(differing) else None


def without_repeats(version: Version) -> Version:
    changes = np.append(True, _differ(version.values[1:], version.values[:-1]))[: len(version.times)]
    return Version(version.received, version.times[changes], version.values[changes])


def _differ(one: Floats, other: Floats) -> Mask:
    return np.asarray((one != other) & ~(np.isnan(one) & np.isnan(other)))
