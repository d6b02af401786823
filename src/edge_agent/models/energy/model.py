"""A trained energy model."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from math import inf, isfinite, nan
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.payloads import EnergyValues, Reason
from edge_agent.core.settings import validate
from edge_agent.core.times import DAY
from edge_agent.features.inputs import Features, Input
from edge_agent.learn.baselines import interval_guesses, laplace
from edge_agent.learn.card import Card
from edge_agent.learn.recipe import Recipe
from edge_agent.models.base import Arrays, Model, Time
from edge_agent.models.energy import change
from edge_agent.models.energy.ensemble import Ensemble
from edge_agent.models.energy.predictor import Answers, Member, Predictor
from edge_agent.models.energy.profile import Profile
from edge_agent.models.energy.reasons import Reasons
from edge_agent.models.listings import Listing
from edge_agent.models.predictions import IntervalPrediction, Readings, is_blind
from edge_agent.table import Floats, Ints, Table

RANGE_MARGIN = 0.1
"""How far past its training range a sensor may read before it is `extrapolating`, as a share of that range."""

_Row = TypeVar("_Row", list[Any], Floats)
_ABSENT = repeat(nan)
_ROWS_AT_ONCE = 4096


class EnergyModel(Model):
    def __init__(
        self, card: Card, profile: Profile, features: Features, predictor: Predictor, persistence: Mapping[int, Floats]
    ) -> None:
        self.card = card
        self.profile = profile
        self.features = features
        self.edges = profile.edges
        self.prior: Floats = laplace(np.array(profile.counts))
        """Each interval's share of the training rows."""
        self.persistence = persistence
        """For each horizon, P(interval then | interval now) with a row for each interval now."""
        self.fit: change.Fit | None = None
        """Absent from the first release's files."""
        self._predictor = predictor
        self._means = np.array(profile.means)
        self._lows, self._highs = np.array([-inf, *self.edges]), np.array([*self.edges, inf])
        self._names = [each.name for each in features.inputs]
        self._calendar = [(column, frozenset(profile.calendar[each.kind])) for column, each in features.calendar]
        self._limits = {
            name: (low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low))
            for name, (low, high) in profile.ranges.items()
        }
        self._reasons = Reasons(features.inputs, len(self.prior))
        self._places = range(len(card.horizons))

    def posterior(self, readings: Readings, *, time: Time = None, horizon: int | None = None) -> Floats:
        """The probability of each interval, and nothing else: the quickest way to an answer.

        Keys are sensors, or the names of other inputs such as `power_kw[mean 1h]`. Whatever is absent is summed out.
        """
        place = self.horizon_index(horizon)
        return self._predictor.posterior(self._row(*self._plain(readings, time)), place)

    def posteriors(self, readings: Readings, *, time: Time = None) -> Floats:
        """`posterior` for every horizon at once, as a (horizons, intervals) matrix."""
        row = np.array([self._row(*self._plain(readings, time))], dtype=float)
        return self._predictor.with_gaps(row, self._places).posteriors[:, 0]

    def predict(self, readings: Readings, *, time: Time = None, horizon: int | None = None) -> IntervalPrediction:
        place = self.horizon_index(horizon)
        readings, time = self._plain(readings, time)
        row = np.array(self._row(readings, time), dtype=float)
        (made,) = self._predictions(row, readings, [place])
        past = self._past_inputs[place]
        lacked = [name for column, name, sensor in past if not isfinite(row[column]) and sensor not in made.missing]
        return replace(made, missing=[*made.missing, *lacked]) if lacked else made

    def inputs_at(self, horizon: int) -> Sequence[Input]:
        return self.features.inputs

    @cached_property
    def _past_inputs(self) -> list[list[tuple[int, str, str]]]:
        """For each horizon, the column, name and sensor of the inputs of its networks that need a past."""
        used = ({each for member in self.members(ahead) for each in member.inputs} for ahead in self.card.horizons)
        inputs = [(column, each) for column, each in enumerate(self.features.inputs) if each.sensor and each.seconds]
        return [[(column, each.name, each.sensor) for column, each in inputs if each in own] for own in used]

    def answer_latest(self, recent: Table, *, clock_trusted: bool = True) -> list[IntervalPrediction]:
        row = self._without_unseen(self.features.latest(recent, clock_trusted=clock_trusted))
        readings = {name: column.item(-1) for name, column in recent.columns.items()}
        return self._predictions(row, readings, self._places)

    def answer_table(self, table: Table) -> dict[int, dict[str, NDArray[Any]]]:
        return self.predict_rows(table, np.arange(len(table)))

    def predict_in_pieces(self, table: Table) -> Iterator[tuple[Floats, Mapping[int, dict[str, NDArray[Any]]]]]:
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(table)))
            yield table.times[rows], self.predict_rows(table, rows)

    def predict_rows(self, table: Table, rows: Ints) -> dict[int, dict[str, NDArray[Any]]]:
        posteriors = np.empty((len(self.card.horizons), len(rows), len(self.prior)))
        expected = np.empty(posteriors.shape[:2])
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            piece = slice(start, start + _ROWS_AT_ONCE)
            answers = self._answers(table, rows[piece])
            posteriors[:, piece], expected[:, piece] = answers.posteriors, self._expected(answers)
        return {
            horizon: {
                "interval": own.argmax(axis=1),
                **{f"p{interval}": column for interval, column in enumerate(own.T)},
                "expected": demand,
            }
            for horizon, own, demand in zip(self.card.horizons, posteriors, expected, strict=True)
        }

    def expected(self, table: Table, rows: Ints) -> Floats:
        """The expected demand, as a (horizons, rows) matrix."""
        return self._expected(self._answers(table, rows))

    def _answers(self, table: Table, rows: Ints) -> Answers:
        values = self.features.compute(table, rows)
        forget_unseen(values, self.features, self.profile.calendar)
        return self._predictor.answers(values, self._places)

    def _expected(self, answers: Answers) -> Floats:
        within = np.minimum(np.maximum(answers.ends, self._lows), self._highs)
        return np.asarray(np.vecdot(answers.posteriors, np.where(np.isnan(within), self._means, within)))

    @property
    def format_version(self) -> int:
        has_moves = any(name.startswith("moves_") for name in self._predictor.dump())
        return 2 if has_moves or self.profile.classifier == "skdb" else 1

    @property
    def is_fresh_start(self) -> bool:
        changed_at = self.fit and self.fit.changed_at
        return bool(changed_at and (self.card.trained_to or 0) - changed_at < change.FRESH_FOR)

    def is_off(self, recent: Table) -> bool:
        if not self.fit:
            return False
        return change.excess(self, self.fit, recent, recent.times[-1] - DAY) >= change.OFF

    def interval_baselines(self, horizon: int, present: Ints) -> dict[str, Floats]:
        """The simple posteriors for rows in the `present` intervals, where -1 is unknown. The last is the strongest."""
        return interval_guesses(self.prior, self.persistence[horizon] if horizon else None, present)

    def members(self, horizon: int | None = None) -> list[Member]:
        """The networks behind a horizon, strongest first. Only `auto` has more than one."""
        return self._predictor.members(self.horizon_index(horizon))

    @property
    def states(self) -> tuple[str, ...]:
        return tuple(map(str, range(len(self.edges) + 1)))

    def bound_to(self, sensors: Collection[str], zone: str, recipe: Recipe | None = None) -> Self:
        """A model given by `file` is never replaced, so its edges are no longer provisional."""
        if not (recipe and "provisional" in self.card.flags):
            return self
        pinned = copy(self)
        pinned.id = self.id  # It is still the model that `show` names.
        flags = tuple(flag for flag in self.card.flags if flag != "provisional")
        pinned.card = self.card.model_copy(update={"flags": flags})
        return pinned

    def describe(self) -> list[Listing]:
        from edge_agent.models.energy.listings import describe

        return describe(self)

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        metadata = {"profile": self.profile.model_dump(mode="json"), "features": self.features.dump()}
        if self.fit:
            metadata["fit"] = self.fit.model_dump(mode="json")
        return metadata, {"persistence": np.array(list(self.persistence.values())), **self._predictor.dump()}

    @classmethod
    def restore(cls, card: Card, metadata: Mapping[str, Any], arrays: Arrays) -> Self:
        profile = validate(Profile, metadata["profile"])
        features = Features.restore(metadata["features"], card.zone)
        (target,), classes = card.targets, len(profile.edges) + 1
        if not all(array.dtype.kind in "fi" and np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("an array holds something other than numbers")
        if not set(features.sensors) <= set(profile.ranges) == {*card.inputs, target}:
            raise ValueError("its inputs don't match its sensors")
        followers = arrays["persistence"]
        if followers.shape != (len(card.horizons), classes, classes) or not np.allclose(followers.sum(axis=2), 1):
            raise ValueError("its baseline doesn't fit its intervals")
        if not len(profile.means) == len(profile.counts) == classes or min(profile.counts) < 0:
            raise ValueError("its intervals don't fit its edges")
        predictor: Predictor
        if profile.classifier == "auto":
            predictor = Ensemble.restore(features.inputs, target, len(card.horizons), classes, arrays)
        else:
            from edge_agent.models.energy.textbook import Textbooks  # Spares most daemons the inference engine.

            predictor = Textbooks.restore(features.inputs, len(card.horizons), classes, arrays)
        if set(arrays) != {"persistence", *predictor.dump()}:
            raise ValueError("it has arrays that no network uses")
        model = cls(card, profile, features, predictor, dict(zip(card.horizons, followers, strict=True)))
        if "fit" in metadata:
            model.fit = validate(change.Fit, metadata["fit"])
            if len(model.fit.usual_errors) != len(card.horizons):
                raise ValueError("its usual errors don't fit its horizons")
        return model

    def _row(self, readings: Readings, time: float | None) -> list[Any]:
        row = list(map(readings.get, self._names, _ABSENT))
        if time is not None:
            for (column, _), value in zip(self._calendar, self.features.clock(time), strict=True):
                row[column] = value
        return self._without_unseen(row)

    def _without_unseen(self, row: _Row) -> _Row:
        for column, seen in self._calendar:
            if row[column] is not None and row[column] // 1 not in seen:
                row[column] = nan
        return row

    def _predictions(self, row: Floats, readings: Readings, places: Sequence[int]) -> list[IntervalPrediction]:
        answers = self._predictor.with_gaps(self._reasons.copies(row), places)
        expected = self._expected(answers)
        posteriors, demands = answers.posteriors[:, 0].tolist(), expected[:, 0].tolist()
        reasons = self._reasons.strongest(row, answers.posteriors, expected)
        missing, outside = self._missing_and_outside(readings)
        present = self._interval(readings)
        return [
            self._prediction(place, self._values(posterior, demand, because), missing, outside, present)
            for place, posterior, demand, because in zip(places, posteriors, demands, reasons, strict=True)
        ]

    def _missing_and_outside(self, readings: Readings) -> tuple[list[str], list[str]]:
        """The sensors without a reading, and those that read far outside their training range."""
        missing: list[str] = []
        outside: list[str] = []
        for name, (low, high) in self._limits.items():
            value = readings.get(name)
            if value is None or not low <= value <= high:
                (missing if value is None or not isfinite(value) else outside).append(name)
        return missing, outside

    def _values(self, posterior: list[float], expected: float, because: list[Reason]) -> EnergyValues:
        interval = posterior.index(max(posterior))
        return {
            "interval": interval,
            "low": self.edges[interval - 1] if interval else None,
            "high": self.edges[interval] if interval < len(self.edges) else None,
            "unit": self.card.units.get(self.card.targets[0], "kW"),
            "probability": posterior[interval],
            "posterior": posterior,
            "edges": list(self.edges),
            "expected": expected,
            "because": because,
        }

    def _prediction(
        self, place: int, values: EnergyValues, missing: list[str], outside: list[str], present: int
    ) -> IntervalPrediction:
        card = self.card
        horizon, target = card.horizons[place], card.targets[0]
        # The meter is an input only of forecasts.
        missing = [name for name in missing if horizon or name != target]
        is_outside = bool(outside) and (bool(horizon) or outside != [target])
        sensors = len(card.inputs) + bool(horizon)
        baseline, guesses = self._baselines[place]
        return IntervalPrediction(
            horizon,
            values,
            missing,
            (*card.flags, "extrapolating") if is_outside else card.flags,
            not sensors or is_blind(len(missing), sensors),
            target=target,
            baseline=baseline,
            baseline_posterior=guesses[present].tolist(),
        )

    @cached_property
    def _baselines(self) -> list[tuple[str, Floats]]:
        """For each horizon, the strongest baseline, with its guess for each present interval and then for none."""
        present = np.array([*range(len(self.prior)), -1])
        return [self.interval_baselines(horizon, present).popitem() for horizon in self.card.horizons]

    def _interval(self, readings: Readings) -> int:
        demand = readings.get(self.card.targets[0])
        return bisect_right(self.edges, demand) if demand is not None and isfinite(demand) else -1


def forget_unseen(values: Floats, features: Features, seen: Mapping[str, tuple[int, ...]]) -> None:
    """Make an hour, weekday or month that training never met missing, rather than like its neighbour."""
    for column, each in features.calendar:
        values[~np.isin(values[:, column] // 1, seen[each.kind]), column] = nan


MODEL = EnergyModel
