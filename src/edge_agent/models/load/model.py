"""What each load draws, the demand that the sensors explain, and how far the meter has stayed from that.

The demand is a sum of curves, one for each sensor and one for the hour. A second sum of curves gives the usual error,
so that a quiet night is watched more closely than a busy day.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from edge_agent.core.settings import Section, validate
from edge_agent.core.times import DAY, HOUR, utc_offset, wall_clock
from edge_agent.features.sums import window_sums
from edge_agent.learn.card import Card
from edge_agent.models.base import Arrays, Model
from edge_agent.models.listings import Listing
from edge_agent.models.load.draw import Draws, dump_draws, kw_text, restore_draws
from edge_agent.models.load.listings import draws_listing
from edge_agent.models.load.recipe import SUSTAINED
from edge_agent.models.load.rises import rises
from edge_agent.models.load.switchings import UsualRest
from edge_agent.models.predictions import Prediction
from edge_agent.table import Floats, Ints, Mask, Table

SEGMENTS = 3
"""An excess has lasted if the mean of each of this many parts of the time shows it."""
RISE_UNEXPLAINED = 0.5
"""A step counts if it leaves the meter above what the sensors explain by this share of it."""


class Curves(NamedTuple):
    knots: Sequence[Floats]
    heights: Sequence[Floats]
    """For each input, (2, knots): its part of the demand, and of the usual error."""
    base: Floats
    """The mean demand and the mean error."""

    def errors(self, inputs: Floats, demand: Floats) -> tuple[Floats, Floats, Floats]:
        """For (inputs, rows): the meter's excess, its usual error, and the doubt that missing sensors add."""
        curves = zip(inputs, self.knots, self.heights, strict=True)
        parts = [[np.interp(values, knots, own) for own in heights] for values, knots, heights in curves]
        missing = np.isnan(inputs)
        explained, usual = self.base[:, None] + np.where(missing[:, None], 0, parts).sum(axis=0)
        doubt = np.zeros(len(demand))
        for lacking in np.flatnonzero(missing.any(axis=1)).tolist():
            doubt += missing[lacking] * np.abs(self.heights[lacking][0]).max()
        return demand - explained, np.maximum(usual, self.base[1] / 2), doubt


def read_inputs(table: Table, sensors: Sequence[str], wall: Floats) -> Floats:
    return np.array([wall % DAY / HOUR, *map(table.column, sensors)])


def familiar(inputs: Floats, seen: Floats) -> Mask:
    """The rows in which no input is far outside what was seen of it, such as a heater's first run."""
    low, high = np.fmin.reduce(seen, axis=1, keepdims=True), np.fmax.reduce(seen, axis=1, keepdims=True)
    slack = (high - low) / 2
    return np.asarray(~((inputs < low - slack) | (inputs > high + slack)).any(axis=0))


def lasting(times: Floats, errors: tuple[Floats, Floats, Floats], rows: Ints) -> Floats:
    """The excess, in usual errors, that held throughout the time up to each row. NaN if a part has no readings."""
    excess, usual, doubt = errors
    known = ~np.isnan(excess)
    terms = np.array([np.where(known, excess / usual, 0), known * doubt / usual, known])
    cuts = times.searchsorted(times[rows] - np.arange(SEGMENTS, -1, -1)[:, None] * (SUSTAINED / SEGMENTS), "right")
    total, slack, count = window_sums(terms, cuts[:-1], cuts[1:])
    count[count == 0] = np.nan
    above, below = ((total - slack) / count).min(axis=0), ((total + slack) / count).max(axis=0)
    return np.where(known[rows], np.maximum(above, 0) + np.minimum(below, 0), np.nan)


class Watch(Section):
    """What the alert needs besides the curves."""

    thresholds: tuple[PositiveFloat | None, ...] = Field(min_length=24, max_length=24)
    """For each hour of the day, in usual errors. None if training never saw that hour."""
    sensors: tuple[str, ...]
    """Those to withhold from training during an alert."""
    # Not used, but every file of format 1 has them.
    withheld: float = 0
    counted_to: float = 0


class Excess(TypedDict):
    level: float
    """Beyond 1 or -1, it has lasted and is large enough for an alert."""
    excess: float
    """The meter now, less what the sensors explain."""
    noticeable: float
    """The smallest lasting load that would reach a level of 1."""
    rise: NotRequired[float]
    """The kW of an unexplained step half an hour ago, if it is large and steady enough for an alert."""


@dataclass(frozen=True)
class ExcessPrediction(Prediction):
    values: Excess


class LoadModel(Model):
    def __init__(
        self, card: Card, curves: Curves, watch: Watch, draws: Draws | None = None, usual: UsualRest | None = None
    ) -> None:
        self.draws, self.usual = draws or {}, usual
        self.card, self._curves, self.watch = card, curves, watch
        self._thresholds = np.array(watch.thresholds, dtype=float)
        self._seen = np.array([knots[[0, -1]] for knots in curves.knots])

    @property
    def is_outdated(self) -> bool:
        return self.usual is None

    def answer_latest(self, recent: Table, *, clock_trusted: bool = True) -> list[ExcessPrediction]:
        """Nothing where it can't judge."""
        now = recent.times[-1]
        recent = recent.between(now - SUSTAINED)
        wall = recent.times + utc_offset(now, self.card.zone)
        columns = self._assess(recent, wall, np.array([len(recent) - 1]))
        level, excess, noticeable, rise = (column.item() for column in columns.values())
        values = Excess(level=level, excess=excess, noticeable=noticeable)
        if rise > 0:
            values["rise"] = rise
        return [ExcessPrediction(0, values)] if clock_trusted and np.isfinite(level) else []

    def answer_table(self, table: Table) -> dict[int, dict[str, NDArray[Any]]]:
        return {0: self._assess(table, wall_clock(table.times, self.card.zone), np.arange(len(table)))}

    def _assess(self, table: Table, wall: Floats, rows: Ints) -> dict[str, Floats]:
        """A `level` beyond 1 or -1 is an alert. It is unknown with no sensor, or with one far outside its training."""
        inputs = read_inputs(table, self.card.inputs, wall)
        demand = np.where(familiar(inputs, self._seen), table.column(self.card.targets[0]), np.nan)
        excess, usual, doubt = errors = self._curves.errors(inputs, demand)
        now = inputs[:, rows]
        threshold = self._thresholds[now[0].astype(np.intp)]
        level = lasting(table.times, errors, rows) / threshold
        if self.card.inputs:
            level[np.isnan(now[1:]).all(axis=0)] = np.nan
        noticeable = threshold * usual[rows] + doubt[rows]
        rise = self._rises(table, rows)
        rise[~(excess[rows] > RISE_UNEXPLAINED * rise)] = 0
        return {"level": level, "excess": excess[rows], "noticeable": noticeable, "rise": rise}

    def _rises(self, table: Table, rows: Ints) -> Floats:
        if not self.usual or not self.usual.rises:
            return np.zeros(len(rows))
        draws = (draw for draw in self.draws.values() if draw.sensors[0] in self.card.inputs)
        kw, measures = rises(table, self.card.targets[0], draws, rows)
        return np.where((measures >= np.array(self.usual.rises)[:, None]).any(axis=0), kw, 0)

    def describe(self) -> list[Listing]:
        curves = zip(("hour", *self.card.inputs), self._curves.heights, strict=True)
        rows = [(name, round(float(np.ptp(heights[0])), 3)) for name, heights in curves]
        notes = ["The meter is read too rarely to notice unexpected demand. That needs a reading every 20 minutes."]
        if np.isfinite(self._thresholds).any():
            typical = np.nanmedian(self._thresholds) * self._curves.base[1]
            notes = [f"It typically notices a lasting load of {kw_text(typical)}."]
        if self.usual and self.usual.rises:
            notes.append(f"It notices a steady step of {kw_text(min(self.usual.rises))} in half an hour.")
        explained = Listing("What explains the demand", ("Input", "Range, kW"), rows, notes)
        return [draws_listing(self.draws, self.card.zone), explained] if self.usual else [explained]

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        knots, heights, base = self._curves
        arrays = {"knots": np.concatenate(knots), "heights": np.hstack(heights), "base": base}
        metadata: dict[str, Any] = {"watch": self.watch.model_dump(mode="json"), "sizes": list(map(len, knots))}
        if self.usual:
            metadata["draws"] = dump_draws(self.draws)
            metadata["usual"] = self.usual.model_dump(mode="json")
        return metadata, arrays

    @classmethod
    def restore(cls, card: Card, metadata: Mapping[str, Any], arrays: Arrays) -> Self:
        sizes, knots, heights, base = metadata["sizes"], arrays["knots"], arrays["heights"], arrays["base"]
        shapes = (len(sizes), knots.shape, heights.shape, base.shape)
        if shapes != (len(card.inputs) + 1, (sum(sizes),), (2, sum(sizes)), (2,)):
            raise ValueError("its curves don't match its sensors")
        if not (all(np.isfinite(each).all() for each in (knots, heights, base)) and base[1] > 0):
            raise ValueError("a curve holds something other than numbers")
        ends = np.cumsum(sizes)[:-1]
        curves = Curves(np.split(knots, ends), np.split(heights, ends, axis=1), base)
        draws = restore_draws(metadata.get("draws", ()))
        usual = validate(UsualRest, metadata["usual"]) if "usual" in metadata else None
        if usual and not usual.misses.keys() <= draws.keys():
            raise ValueError("it watches a load that it has no draw for")
        return cls(card, curves, validate(Watch, metadata["watch"]), draws, usual)


MODEL = LoadModel
