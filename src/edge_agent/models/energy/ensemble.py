"""All of an `auto` model's committees, and which of them answers a row."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import compress
from math import isfinite
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from edge_agent.features.demand import meter_now
from edge_agent.features.inputs import Input
from edge_agent.learn.committee import Committee, Panel
from edge_agent.models.energy.moves import Moves
from edge_agent.models.energy.predictor import Answers, Member, Values
from edge_agent.table import Floats

Need = Literal["meter", "sensors", "clock"]
NEEDS: tuple[Need, ...] = ("meter", "sensors", "clock")
USUAL_SHARE = 0.4
_Part = TypeVar("_Part", Committee, Moves)


class HorizonFit(NamedTuple):
    committees: Mapping[Need, Committee]
    moves: Moves | None = None
    """What a forecast's own committee starts from. Files of format 1 have none."""
    usual: Committee | None = None
    """A second one for a forecast, which knows only the levels that the site has had, and those better."""


def blended(own: Floats, usual: Floats) -> Floats:
    """The usual committee counts for as much as the two agree. At a new level they don't, and it is the wrong one."""
    agreement = np.sqrt(own * usual).sum(axis=-1, keepdims=True)
    return np.asarray(own + USUAL_SHARE * agreement**2 * (usual - own))


class _Team:
    """For each of some horizons, the one committee that answers. A forecast from the meter has its other parts too."""

    def __init__(self, chosen: Sequence[tuple[HorizonFit, Need | None]]) -> None:
        own = [fit.committees[need] if need else _prior(fit) for fit, need in chosen]
        usual: list[Committee] = []
        self._count = len(own)
        self._second_opinions = np.arange(len(own))  # To blend a committee with itself changes nothing.
        self._moves = []
        for number, (fit, need) in enumerate(chosen):
            if need == "meter" and fit.moves and fit.usual:
                self._second_opinions[number] = len(own) + len(usual)
                usual.append(fit.usual)
                self._moves.append((number, fit.moves, own[number].prior))
        self._panel = Panel([*own, *usual])

    def answers(self, values: Floats) -> Answers:
        odds = self._panel.odds(values)
        ends = np.full((self._count, *odds.shape[1:]), np.nan)
        for number, moves, prior in self._moves:
            starts, ends[number] = moves.starts_and_ends(values)
            odds[number] *= starts / prior
        posteriors = self._panel.posteriors(odds)
        if self._moves:
            posteriors = blended(posteriors[: self._count], posteriors.take(self._second_opinions, 0))
        return Answers(posteriors, ends)


def _prior(fit: HorizonFit) -> Committee:
    return replace(fit.committees["clock"].first(1), weights=np.zeros(1))


class Ensemble:
    """Each horizon's committees, by what they need: the meter, any sensor, or only the clock.

    Summing out is exact within a member. But a committee that learned to lean on the meter does worse without it
    than one that was trained without it. So the first committee whose need is met answers, and with nothing at all
    the answer is the prior.
    """

    def __init__(self, inputs: Sequence[Input], target: str, by_horizon: Sequence[HorizonFit]) -> None:
        self._inputs = inputs
        self._by_horizon = by_horizon
        meter = meter_now(target)
        present = {Input("value", each.sensor) for each in inputs} - set(meter)
        self._signs: dict[Need, list[int]] = {
            "meter": [column for column, each in enumerate(inputs) if each in meter],
            "sensors": [column for column, each in enumerate(inputs) if each in present],
            "clock": [column for column, each in enumerate(inputs) if not each.sensor],
        }
        """For each need, the inputs of which one is enough."""
        self._teams: dict[tuple[object, ...], _Team] = {}

    def posterior(self, values: Values, place: int) -> Floats:
        posterior: Floats = self.with_gaps(np.array([values], dtype=float), [place]).posteriors[0, 0]
        return posterior

    def with_gaps(self, copies: Floats, places: Sequence[int]) -> Answers:
        return self._team(copies[0], places).answers(copies)

    def answers(self, values: Floats, places: Sequence[int]) -> Answers:
        needs_met = np.zeros(len(values), np.intp)
        for columns in self._signs.values():
            needs_met = 2 * needs_met + np.isfinite(values[:, columns]).any(axis=1)
        shape = (len(places), len(values), len(self._by_horizon[0].committees["clock"].prior))
        posteriors, ends = np.empty(shape), np.empty(shape)
        for alike in np.flatnonzero(np.bincount(needs_met)):
            rows = needs_met == alike
            if rows.all():
                return self.with_gaps(values, places)
            posteriors[:, rows], ends[:, rows] = self.with_gaps(values[rows], places)
        return Answers(posteriors, ends)

    def _team(self, row: Floats, places: Sequence[int]) -> _Team:
        met = tuple([any(map(isfinite, map(row.item, columns))) for columns in self._signs.values()])
        key = (met, *places)
        if key not in self._teams:
            fits = [self._by_horizon[place] for place in places]
            needs = list(compress(self._signs, met))
            self._teams[key] = _Team([(fit, next((n for n in needs if n in fit.committees), None)) for fit in fits])
        return self._teams[key]

    def members(self, place: int) -> list[Member]:
        committee = next(iter(self._by_horizon[place].committees.values()))
        return [
            Member(committee.network(number), [self._inputs[column] for column in columns], cuts[:, None].tolist())
            for number, (columns, cuts) in enumerate(zip(committee.columns, committee.cuts, strict=True))
        ]

    def dump(self) -> dict[str, NDArray[Any]]:
        return {
            f"{label}_{place}_{field.name}": np.asarray(getattr(part, field.name))
            for place, own in enumerate(self._by_horizon)
            for label, part in (*own.committees.items(), ("moves", own.moves), ("usual", own.usual))
            if part
            for field in fields(part)
        }

    @classmethod
    def restore(
        cls, inputs: Sequence[Input], target: str, horizons: int, classes: int, arrays: Mapping[str, NDArray[Any]]
    ) -> Self:
        def read(kind: type[_Part], label: str) -> _Part | None:
            if not any(name.startswith(f"{label}_") for name in arrays):
                return None
            *tables, number = (arrays[f"{label}_{field.name}"] for field in fields(kind))
            parts: list[Any] = [*tables, number.item()]
            part = kind(*parts)
            part.check(len(inputs), classes)
            return part

        by_horizon = [
            HorizonFit(
                {need: committee for need in NEEDS if (committee := read(Committee, f"{need}_{place}"))},
                read(Moves, f"moves_{place}"),
                read(Committee, f"usual_{place}"),
            )
            for place in range(horizons)
        ]
        if any(own.moves and inputs[own.moves.columns[-1]].kind != "hour" for own in by_horizon):
            raise ValueError("the meter's moves read an unknown input")
        if any(bool(own.moves) != bool(own.usual) for own in by_horizon):
            raise ValueError("a forecast lacks one of its parts")
        return cls(inputs, target, by_horizon)
