"""A trained sequence model. It never reads its targets: a new measurement counts from the next training."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edge_agent.models.base import Arrays, Card, Listing, Model, Prediction, Readings, Verdict
from edge_agent.models.estimates import Bands, is_outside, latest_readings, stored
from edge_agent.models.sequence import lstm
from edge_agent.models.sequence.estimator import Estimator, Network
from edge_agent.models.sequence.measurements import differs
from edge_agent.models.sequence.trend import Trend
from edge_agent.models.sequence.windows import Windowing
from edge_agent.payloads import Flag
from edge_agent.settings import Section, validate
from edge_agent.table import Table
from edge_agent.times import DAY, format_duration, format_time

NotNegative = Annotated[float, Field(ge=0)]


class Facts(Section):
    """What training found about one target, apart from the weights."""

    shape: str
    last_value: float
    curves: dict[str, list[float]]


class _StoredTrend(Section):
    root: Literal[1, 3]
    slope: float
    reach: NotNegative
    floor: float
    band: NotNegative
    widening: NotNegative
    checked: NotNegative


class _StoredNetwork(Section):
    windowing: Windowing
    layers: Literal[1, 2]
    units: int
    narrowing: NotNegative


class SequenceModel(Model):
    def __init__(self, card: Card, estimators: Mapping[str, Estimator], facts: Mapping[str, Facts]) -> None:
        self.card = card
        self.estimators = estimators
        self.facts = facts
        self.curves = {f"{name}: {key}": curve for name in facts for key, curve in facts[name].curves.items()}

    def predict_latest(self, recent: Table, *, clock_trusted: bool = True) -> list[Prediction]:
        readings = latest_readings(recent, self.card.inputs)
        missing = set(self.card.inputs) - set(readings)
        flags: list[Flag] = [*self.card.flags] if clock_trusted else [*self.card.flags, "clock"]
        now, answers, outside = recent.times[-1:], [], False
        for estimator in self.estimators.values():
            trend, network, corrections = *estimator, None
            if network:
                scales = network.windowing.scales
                window = network.windowing.cut(recent, now)
                missing.update(name for name, samples in zip(scales, window.T, strict=True) if np.isnan(samples).any())
                outside |= is_outside(readings, {name: (each.lowest, each.highest) for name, each in scales.items()})
                corrections = network.read(window)
            if clock_trusted:
                outside |= not trend.times[0] <= now[0] <= trend.times[-1] + trend.checked
                answers.append(estimator.bands(now, self.card.horizons, corrections))
            else:
                answers.append(_at_unknown_time(estimator, self.card.horizons, corrections))
        if outside:
            flags.append("extrapolating")
        by_horizon = np.transpose(answers, (3, 1, 2, 0))
        blind = bool(self.card.inputs) and not readings
        return [
            Prediction(horizon, Bands(*parts).payload(self.card), sorted(missing), tuple(flags), blind)
            for horizon, parts in zip(self.card.horizons, by_horizon, strict=True)
        ]

    def predict_table(self, table: Table) -> dict[int, dict[str, NDArray[Any]]]:
        answers = [estimator.predict(table, table.times, self.card.horizons) for estimator in self.estimators.values()]
        by_horizon = zip(self.card.horizons, np.transpose(answers, (3, 1, 2, 0)), strict=True)
        return {horizon: Bands(*parts).columns(self.card.targets) for horizon, parts in by_horizon}

    def judge(self, prediction: Prediction, made_with: Readings, truth: Readings) -> Verdict | None:
        """The error as a share of the measurement. The one that training ended on is no news, however often sent."""
        errors = []
        for name, facts in self.facts.items():
            if (actual := truth.get(name)) is not None and differs(actual, facts.last_value):
                size = max(abs(actual), abs(facts.last_value))
                guesses = prediction["values"][name]["value"], facts.last_value
                errors.append([abs(guess - actual) / size for guess in guesses])
        if not errors:
            return None
        loss, baseline_loss = np.mean(errors, axis=0).tolist()
        return Verdict("relative error", loss, "last value", baseline_loss)

    def describe(self) -> list[Listing]:
        trends, networks = [], []
        for name, (trend, network) in self.estimators.items():
            daily = float(np.diff(trend.at(trend.times[-1] + np.array([0, DAY])))[0])
            last = f"{self.facts[name].last_value:.4g} at {format_time(trend.times[-1], self.card.zone)}"
            trends.append((name, self.facts[name].shape, len(trend.times), last, f"{daily:+.3g}"))
            if network:
                window = f"{network.windowing.length} × {format_duration(network.windowing.sampling)}"
                networks.append((name, window, len(network.weights) // 3, len(network.weights[-2])))
        listings = [
            Listing("Trend", ("Target", "Shape", "Measurements", "Last", "Change per day"), trends),
            Listing("LSTM", ("Target", "Window", "Layers", "Units"), networks),
        ]
        return [listing for listing in listings if listing.rows]

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        targets, arrays = [], {}
        for index, (name, (trend, network)) in enumerate(self.estimators.items()):
            numbers = trend._asdict()
            arrays[f"{index}_trend"] = np.array([numbers.pop("times"), numbers.pop("levels")])
            targets.append({"facts": self.facts[name].model_dump(), "trend": numbers})
            if network:
                arrays |= {f"{index}_lstm_{number}": weight for number, weight in enumerate(network.weights)}
                targets[-1]["network"] = {
                    "windowing": network.windowing.model_dump(),
                    "layers": len(network.weights) // 3,
                    "units": len(network.weights[-2]),
                    "narrowing": network.narrowing,
                }
        return {"targets": targets}, arrays

    @classmethod
    def restore(cls, card: Card, metadata: Mapping[str, Any], arrays: Arrays) -> Self:
        estimators, facts = {}, {}
        for index, (name, target) in enumerate(zip(card.targets, metadata["targets"], strict=True)):
            times, levels = stored(arrays, f"{index}_trend", 2, None)
            if (np.diff(times) <= 0).any():
                raise ValueError("its measurements are out of order")
            trend = Trend(times=times, levels=levels, **validate(_StoredTrend, target["trend"]).model_dump())
            network = None
            if "network" in target:
                size = validate(_StoredNetwork, target["network"])
                shapes = lstm.shapes(len(size.windowing.scales), size.units, size.layers, len(card.horizons))
                weights = [stored(arrays, f"{index}_lstm_{number}", *shape) for number, shape in enumerate(shapes)]
                network = Network(size.windowing, [weight.astype(np.float32) for weight in weights], size.narrowing)
            estimators[name], facts[name] = Estimator(trend, network), validate(Facts, target["facts"])
        return cls(card, estimators, facts)


def _at_unknown_time(estimator: Estimator, horizons: tuple[int, ...], corrections: NDArray[Any] | None) -> Bands:
    """The answer at the last measurement, with a band that also covers the time that validation looked ahead."""
    last = estimator.trend.times[-1:]
    then, later = (estimator.bands(last + wait, horizons, corrections) for wait in (0, estimator.trend.checked))
    return Bands(then.value, np.minimum(then.low, later.low), np.maximum(then.high, later.high))


MODEL = SequenceModel
