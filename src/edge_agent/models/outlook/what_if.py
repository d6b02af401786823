"""What a change of plan would do to an outlook."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, MINUTE, wall_clock
from edge_agent.learn.card import Card
from edge_agent.models.load.draw import Draws
from edge_agent.models.outlook.curve import Curve
from edge_agent.models.outlook.means import planned
from edge_agent.models.outlook.units import PERCENT
from edge_agent.table import Table
from edge_agent.tariff.calendar import in_hours
from edge_agent.tariff.settings import parse_hours

_CHANGE = re.compile(r"(?P<name>.+)=\s*(?P<value>[-+]?\d+(?:\.\d+)?|on|off)[\s%]*(?:@(?P<hours>.*))?", re.IGNORECASE)
_NO_MOVE = 0.02
"""As a share of the largest move. A load that is switched off where it seldom runs leaves that step's band alone."""


@dataclass(frozen=True)
class PlanChange:
    """A column of the plan takes a value in these hours of each day."""

    name: str
    value: float
    hours: tuple[int, int] = (0, DAY)

    @classmethod
    def parse(cls, text: str) -> Self:
        """`on` is infinite, until `at_full` is told the full level."""
        if not (match := _CHANGE.fullmatch(text.strip())):
            raise UserError(f"{text!r} is not a change of plan. Write it like lamps=on@16:00-22:00, or lamps=0.")
        value = float({"on": "inf", "off": "0"}.get(match["value"].lower(), match["value"]))
        return cls(match["name"].strip(), value, (0, DAY) if match["hours"] is None else parse_hours(match["hours"]))

    def at_full(self, draws: Draws) -> Self:
        draw = next((draw for draw in draws.values() if self.name in draw.sensors), None)
        full = draw.full if draw else 1
        if draw and self.value < 0:
            raise UserError(f"{self.name} is a load, so its level can't be below 0. Write {self.name}=off.")
        if 0 < self.value <= 1 and full >= PERCENT:
            raise UserError(
                f"{self.name} reads from 0 to {full:g}, so {self.value:g} is almost off. "
                f"Write {self.name}=on, or give the level in the sensor's unit."
            )
        return replace(self, value=full) if self.value == np.inf else self


class Workings(NamedTuple):
    """A running site's curve, with all that `what_if` needs to change it."""

    curve: Curve
    card: Card
    plan: Table
    draws: Draws
    outlook: Callable[[Table], Curve]


def what_if(
    before: Curve, plan: Table | None, changes: Sequence[PlanChange], outlook: Callable[[Table], Curve]
) -> Curve:
    """`before`, which `outlook` made from `plan`, with the changes. Steps that they don't touch stay as they were.

    A load moves the curve by its draw, from its plan or else from its usual level. Weather needs the new outlook.
    """
    plan = plan or Table(np.empty(0), {})
    minutes = np.arange(before.edges[0], before.edges[-1] + 1, MINUTE)
    as_planned = {name: planned(plan, name, minutes) for name in (*plan.columns, *(each.name for each in changes))}
    columns, changed_minutes = dict(as_planned), {change.name: np.zeros(len(minutes) - 1, bool) for change in changes}
    for change in changes:
        held = in_hours(wall_clock(minutes[:-1], before.zone), change.hours)
        if not held.any():
            raise UserError(f"The change of {change.name} lies outside the outlook's hours. Make the outlook longer.")
        changed_minutes[change.name] |= held
        columns[change.name] = np.where(held, change.value, columns[change.name])
    after = outlook(Table(minutes[:-1], columns, before.zone))
    if wrong := [after.wrong_units[change.name] for change in changes if change.name in after.wrong_units]:
        raise UserError(f"{wrong[0]} Give the change in the sensor's unit, or as on or off.")
    if unknown := [change.name for change in changes if change.name in after.unlearned]:
        raise UserError(
            f"The history can't tell what {unknown[0]} does to the demand, since it has hardly changed. "
            "If it is a load, give its nameplate."
        )
    expected, is_shift = before.expected, np.ones(len(before.times), bool)
    for name, changed in changed_minutes.items():
        # By the minute, since an outlook counts an hour that is only partly planned as having no plan.
        held = changed.reshape(len(is_shift), -1)
        old, new = as_planned[name].reshape(held.shape), columns[name].reshape(held.shape)
        had_plan = ~before.missing.get(name, np.ones(len(is_shift), bool))
        if name in after.rates:
            was = np.where(
                had_plan[:, None] & ~np.isnan(old), after.rates[name] * old, after.usual_loads[name][:, None]
            )
            move = np.where(held, after.rates[name] * new - was, 0).mean(axis=1)
            expected = expected + move
            is_shift &= had_plan | (np.abs(move) <= _NO_MOVE * np.abs(move).max())
        elif (steps := (held & (new != old)).any(axis=1)).any():
            if after.missing[name][steps].all():
                raise UserError(f"{name} has no plan around those hours. Change it for two hours or more.")
            expected, is_shift = np.where(steps, np.nan, expected), is_shift & ~steps
    expected = np.where(np.isnan(expected), after.expected, expected)
    errors = np.where(is_shift, before.scenarios - before.expected, after.scenarios - after.expected)
    return replace(after, scenarios=expected + errors)
