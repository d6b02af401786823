"""Replaying a tariff over history: the peaks that would have been caught, how early, and the false alarms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_agent.advice.demand import PEAK_TIMING
from edge_agent.advice.settings import AlertSettings
from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR, MINUTE, format_time
from edge_agent.learn.context import Context, NotEnoughData
from edge_agent.learn.held import known_by_then
from edge_agent.models.listings import Listing
from edge_agent.models.peak import training
from edge_agent.models.peak.recipe import PeakRecipe
from edge_agent.table import Floats, Mask, Table
from edge_agent.tariff.calendar import LOOK_AHEAD, allowance, block_starts, limits, scheduled, tightest_limit
from edge_agent.tariff.settings import TariffSettings

NOTICE = 15 * MINUTE
"""A peak is caught if the alert was active between an hour and this long before its first block began."""
_THRESHOLDS_TRIED = 200


class WarningScore(NamedTuple):
    """How one way of warning did on the test days."""

    caught: int
    missed: int
    lead_min: float | None
    """The median notice of the caught peaks, counted up to an hour."""
    false_alarms_per_week: float
    active_share: float


@dataclass(frozen=True)
class Backtest:
    method: str
    """`model`, or `projection` if the earlier days couldn't train one."""
    warning: WarningScore
    threshold: WarningScore
    """The plain threshold on the meter that, with hindsight, catches most with no more false alarms."""
    listings: list[Listing]


class PeakReplay:
    """The test days and their peaks. Blocks over the limit with under an hour between them are one peak."""

    def __init__(self, table: Table, tariff: TariffSettings, test_from: float) -> None:
        self.test = test = table.between(test_from)
        self._step = test.step()
        worst = training.worst_ahead(table, tariff, test.times)
        self._peak_ahead, self._calm_ahead = worst > 0, worst <= 0
        self._weeks = (~np.isnan(worst)).sum() * self._step / (7 * DAY)
        if not self._weeks:
            when = format_time(test_from, table.zone)
            raise UserError(f"{tariff.meter} has too few readings from {when} on to replay a tariff.")
        blocks, over = training.overshoots(table, tariff)
        peaks = blocks[over > 0]
        onsets = peaks[np.diff(peaks, prepend=-np.inf) > LOOK_AHEAD + tariff.window]
        first, last = test.times.searchsorted(onsets - LOOK_AHEAD), test.times.searchsorted(onsets - NOTICE, "right")
        self._onsets, self._first = onsets[last > first], first[last > first]
        starts = block_starts(test.times, tariff.window, table.zone)
        known = known_by_then(table, [tariff.meter]).between(test_from)
        self._share_of_limit = known.column(tariff.meter) / tightest_limit(tariff, starts, table.zone)
        self._thresholds = self._try_thresholds()

    def warn(self, probability: Floats, warn_at: float) -> WarningScore:
        """The score of the daemon's alert, given the probability at each test row."""
        return self._score(PEAK_TIMING.replay(self.test.times, probability / warn_at, self._step))

    def best_threshold(self, false_alarms_per_week: float) -> tuple[float, WarningScore]:
        """As a share of the limit. It gets the same hysteresis as the warning, or none, whichever does better."""
        allowed = [each for each in self._thresholds if each[1].false_alarms_per_week <= false_alarms_per_week]
        return min(allowed, key=lambda each: (each[1].missed, each[1].false_alarms_per_week, -each[0]))

    def _try_thresholds(self) -> list[tuple[float, WarningScore]]:
        shares = self._share_of_limit
        # False alarms are few only near the top, so that is where most candidates are.
        levels = np.nanquantile(shares, 1 - np.linspace(0, 1, _THRESHOLDS_TRIED) ** 2)
        tried = [(np.inf, self._score(np.zeros(len(shares), bool)))]
        for level in np.unique(levels[levels > 0]).tolist():
            tried += [(level, self.warn(shares, level)), (level, self._score(shares >= level))]
        return tried

    def _score(self, active: Mask) -> WarningScore:
        times = self.test.times
        warnings = np.append(times[active], np.inf)
        leads = self._onsets - warnings[warnings.searchsorted(times[self._first])]
        leads = leads[leads >= NOTICE]
        # An alarm that no peak follows is false once for each hour begun, so that staying on is not free.
        # One that a peak does follow is false for each full hour that it was on needlessly.
        alarm = np.cumsum(active & ~np.append(False, active[:-1]))[active]
        needless = np.bincount(alarm, self._calm_ahead[active]) * self._step / HOUR
        justified = np.bincount(alarm, self._peak_ahead[active]) > 0
        false_alarms = np.where(justified, np.floor(needless), np.ceil(needless)).sum()
        lead = float(np.median(leads)) / MINUTE if len(leads) else None
        missed = len(self._onsets) - len(leads)
        return WarningScore(len(leads), missed, lead, float(false_alarms / self._weeks), float(active.mean()))


def heading_over(table: Table, tariff: TariffSettings) -> Mask:
    """Whether each row's block passes its limit if the row's demand goes on, as `projected_kw` has it."""
    kw = np.maximum(table.column(tariff.meter), 0)
    starts = block_starts(table.times, tariff.window, table.zone).round()
    # A row that began in the block before still stands for the first part of this one.
    lead = table.times - starts
    earlier = np.where(np.diff(table.times, prepend=-np.inf) <= 1.5 * table.step(), np.roll(kw, 1), np.nan)
    seconds = np.minimum(lead, table.step()) * ~np.isnan(earlier)
    first = starts.searchsorted(starts)
    energy, known = (np.append(0, each.cumsum()) for each in (np.nan_to_num(earlier) * seconds, seconds))
    known_so_far = known[1:] - known[first]
    mean = np.divide(energy[1:] - energy[first], known_so_far, out=kw.copy(), where=known_so_far > 0)
    projected = mean + (kw - mean) * (1 - lead / tariff.window)
    return np.asarray((projected - limits(tariff, starts, table.zone)).round(4) > 0)


def probabilities(table: Table, tariff: TariffSettings, test_from: float) -> tuple[str, Floats]:
    """The method, and its chance of a peak at each row from `test_from` on, having learned from the rows before."""
    known = known_by_then(table, [tariff.meter])
    method, chances = _chances_ahead(table.between(end=test_from), known, tariff, test_from)
    return method, np.where(heading_over(known, tariff)[table.times >= test_from], 1, chances)


def _chances_ahead(earlier: Table, table: Table, tariff: TariffSettings, test_from: float) -> tuple[str, Floats]:
    recipe = PeakRecipe(kind="peak", target=(tariff.meter,), tariff=tariff)
    try:
        model = training.train(earlier, recipe, Context())
    except NotEnoughData:
        test = table.between(test_from)
        unscheduled = test.column(tariff.meter) - scheduled(tariff, test.times, table.zone)
        room = allowance(tariff, block_starts(test.times, tariff.window, table.zone), table.zone)
        return "projection", np.where(np.isnan(unscheduled), np.nan, unscheduled > room)
    needed = table.between(test_from - model.card.lookback)
    (columns,) = model.predict_table(needed).values()
    return "model", columns["probability"][needed.times >= test_from]


def backtest(table: Table, tariff: TariffSettings, test_from: float, alerts: AlertSettings | None = None) -> Backtest:
    """Train once on the rows before `test_from`, and replay `peak_likely` over the rest."""
    table.require(tariff.sensors)
    warn_at = (alerts or AlertSettings()).peak_probability
    replay = PeakReplay(table, tariff, test_from)
    method, chances = probabilities(table, tariff, test_from)
    rows, results = [], {}
    for level in sorted({warn_at, 0.1, 0.3, 0.5, 0.7} if method == "model" else {warn_at}):
        warning = replay.warn(chances, level)
        share, threshold = replay.best_threshold(warning.false_alarms_per_week)
        results[level] = warning, threshold
        name = f"Model at {level:.0%}" if method == "model" else "Projection"
        plain = (
            f"Meter at {share:.0%} of the limit"
            if np.isfinite(share)
            else "Meter: every threshold has more false alarms"
        )
        rows += [_row(name + " (in use)" * (level == warn_at), warning), _row(plain, threshold)]
    header = ("Warning", "Peaks caught", "Missed", "Median notice, min", "False alarms a week", "Time active")
    notes = (
        "A peak is caught if the warning came at least 15 minutes before its first block began.",
        "Below each warning is the best plain threshold with no more false alarms, chosen with hindsight.",
    )
    return Backtest(method, *results[warn_at], [Listing("Peak warnings", header, rows, notes)])


def _row(name: str, score: WarningScore) -> tuple[object, ...]:
    caught, missed, lead, false_alarms, active = score
    return name, caught, missed, "" if lead is None else round(lead), f"{false_alarms:.1f}", f"{active:.0%}"
