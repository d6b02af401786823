"""What one load draws."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from edge_agent.core.settings import Section, validate
from edge_agent.table import Floats, Table

OVER_FULL = 5
"""A level of this many times the full one is in another unit, such as % for a switch."""


class Draw(Section):
    sensors: tuple[str, ...] = Field(min_length=1)
    """Its switch or level. Several if they always switch together, and then the first gives the level."""
    kw: float | None = None
    """At the full level. Negative for a generator, 0 if it draws nothing, and None if the data can't tell."""
    low: float | None = None
    high: float | None = None
    """The range that `kw` is 95% sure to lie in. None for a nameplate."""
    full: PositiveFloat = 1
    """The sensor's reading at full power, such as 1 or 100."""
    switchings: int = 0
    """How many steps of the meter it was learned from."""
    changed_at: float | None = None
    kw_before: float | None = None
    """What it drew until its last lasting change."""
    stopped_at: float | None = None
    """From then on its switchings made no step. That is a fault, so `kw` is what it drew before."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.low is None) != (self.high is None):
            raise ValueError("a range needs both ends")
        if (self.changed_at is None) != (self.kw_before is None):
            raise ValueError("a change needs its time and the draw before it")
        return self

    @property
    def name(self) -> str:
        return "+".join(self.sensors)

    def label(self, of_sensor: Callable[[str], str]) -> str:
        return " and ".join(map(of_sensor, self.sensors))

    @property
    def is_nameplate(self) -> bool:
        return self.kw is not None and self.low is None

    @property
    def is_sure(self) -> bool:
        """Whether it draws something, and that is learned well enough to name it in an alert."""
        return bool(self.kw and self.low and self.high and self.high - self.low <= abs(self.kw) / 2)

    def kw_at(self, level: float | None) -> float | None:
        """The draw at a reading of its sensor. A load that is off draws 0, even if its size is unknown."""
        if level is None or level != level:
            return None
        if level <= 0:
            return 0.0
        return None if self.kw is None else self.kw * level / self.full

    def kw_over(self, table: Table) -> Floats:
        """What it drew in each row of the table that it was learned from. NaN where its level is missing."""
        kw = np.full(len(table), self.kw or 0.0)
        if self.changed_at is not None:
            kw[table.times < self.changed_at] = self.kw_before
        if self.stopped_at is not None:
            kw[table.times >= self.stopped_at] = 0
        return np.asarray(kw * self.shares(table))

    def shares(self, table: Table) -> Floats:
        """Its level in each row, as a share of the full one."""
        return np.asarray(table.column(self.sensors[0]).clip(min=0) / self.full)

    def level(self, values: Mapping[str, float | None]) -> float | None:
        """Its level among a tick's readings."""
        return values.get(self.sensors[0])


Draws = Mapping[str, Draw]
"""By `Draw.name`."""


def dump_draws(draws: Draws) -> list[dict[str, Any]]:
    return [draw.model_dump(mode="json") for draw in draws.values()]


def restore_draws(stored: Iterable[Mapping[str, Any]]) -> Draws:
    return {draw.name: draw for draw in (validate(Draw, each) for each in stored)}


def kw_text(kw: float) -> str:
    """For a sentence: to three digits, and never with an exponent."""
    return f"{float(f'{kw:.3g}'):,.{0 if abs(kw) >= 99.95 else 1 if abs(kw) >= 9.995 else 2}f} kW"
