"""An outlook's answer. It is a set of equally likely scenarios, and every figure is read from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.times import HOUR, date_of, local_days
from edge_agent.table import Floats, Mask, Table
from edge_agent.tariff.cost import expected_cost, runs

LEVELS = np.arange(1, 10) / 10


@dataclass(frozen=True)
class Total:
    """Over some steps of a curve."""

    kwh: float
    kwh_low: float
    kwh_high: float
    """With `kwh_low`, the band that holds the total on eight days in ten."""
    peak_kw: float
    """The expected highest step, which lies above the highest expected step."""


@dataclass(frozen=True)
class Day(Total):
    """The part of one local day that a curve covers."""

    date: date
    steps: slice
    hours: float


@dataclass(frozen=True)
class Curve:
    times: Floats
    """The start of each step."""
    step: float
    zone: str
    scenarios: Floats
    """(scenarios, steps): the mean kW of each step. An error that lasts all day lasts along its row."""
    missing: Mapping[str, Mask] = field(default_factory=dict)
    """For each column of the plan, the steps that were made without it."""
    loads: Mapping[str, Floats] = field(default_factory=dict)
    """For each planned load whose draw is known, its kW at each step. NaN where its plan is missing."""
    usual_loads: Mapping[str, Floats] = field(default_factory=dict)
    """For the same loads, their mean kW at those times on recent days."""
    unlearned: tuple[str, ...] = ()
    """The columns of the plan whose effect the history can't tell, such as a new lamp without a nameplate."""
    wrong_units: Mapping[str, str] = field(default_factory=dict)
    """The columns of the plan that count as missing since they are in another unit, and what shows that."""
    rates: Mapping[str, float] = field(default_factory=dict)
    """For each of `loads`, its kW for each unit of its sensor."""

    @property
    def edges(self) -> Floats:
        """The start of each step, and the end of the last."""
        return np.append(self.times, self.times[-1] + self.step)

    @cached_property
    def expected(self) -> Floats:
        return np.asarray(self.scenarios.mean(axis=0))

    @cached_property
    def quantiles(self) -> Floats:
        """(9, steps): q10 to q90."""
        return np.asarray(np.quantile(self.scenarios, LEVELS, axis=0, method="hazen"))

    def columns(self) -> dict[str, NDArray[Any]]:
        """`expected`, and `q10` to `q90`."""
        named = {f"q{100 * level:.0f}": row for level, row in zip(LEVELS, self.quantiles, strict=True)}
        return {"expected": self.expected, **named}

    def between(self, start: float, end: float) -> "Curve":
        """The steps that begin from `start` up to, not including, `end`."""
        steps = slice(*self.times.searchsorted([start, end]))
        by_name: dict[str, Any] = {
            key: {name: values[steps] for name, values in getattr(self, key).items()}
            for key in ("missing", "loads", "usual_loads")
        }
        return replace(self, times=self.times[steps], scenarios=self.scenarios[:, steps], **by_name)

    def total(self, steps: slice = slice(None)) -> Total:
        kw = self.scenarios[:, steps]
        kwh = kw.sum(axis=1) * self.step / HOUR
        low, high = np.quantile(kwh, LEVELS[[0, -1]]).tolist()
        return Total(float(kwh.mean()), low, high, float(kw.max(axis=1).mean()))

    @cached_property
    def days(self) -> list[Day]:
        numbers, firsts = np.unique(local_days(self.times, self.zone), return_index=True)
        days = []
        for number, (first, end) in zip(numbers.tolist(), pairwise([*firsts.tolist(), len(self.times)]), strict=True):
            steps, hours = slice(first, end), (end - first) * self.step / HOUR
            days.append(Day(**vars(self.total(steps)), date=date_of(number), steps=steps, hours=hours))
        return days

    def cost(self, prices: Table, steps: slice = slice(None)) -> float | None:
        """What the kWh of these steps, such as a day's, are expected to cost. None unless they all have a price."""
        starts = self.times[steps]
        return expected_cost(np.append(starts, starts[-1] + self.step), self.scenarios[:, steps], prices)

    def over_limit(self, limits: float | Floats) -> Floats:
        """The chance that each step passes its limit: one for all, or one for each, infinite where none applies."""
        return np.asarray((self.scenarios > limits).mean(axis=0))

    def any_over_limit(self, limits: float | Floats, steps: slice = slice(None)) -> float:
        """The chance that at least one of these steps, such as a day's, passes its limit."""
        return float((self.scenarios > limits)[:, steps].any(axis=1).mean())

    def missing_spans(self) -> dict[str, list[tuple[float, float]]]:
        """For each column of the plan that was missing, from when until when."""
        return {name: list(runs(self.edges, mask)) for name, mask in self.missing.items() if mask.any()}
