"""The alerts about sensors and models."""

from collections.abc import Mapping, Sequence

from edge_agent.advice.latch import IN_DOUBT, Latches, LatchState, Moment, Timing, active, cannot_tell
from edge_agent.advice.settings import AlertSettings
from edge_agent.core.memory import Memory
from edge_agent.core.payloads import Alert, Estimate
from edge_agent.core.times import HOUR, MINUTE
from edge_agent.models.predictions import BandPrediction, Prediction
from edge_agent.table import Frame

FAR = 2.5
"""A probe is far from its estimate at this many times the distance to the edge of the trained 80% band."""


class DeadSensors:
    def __init__(self, settings: AlertSettings, memory: Memory, frozen_after: Mapping[str, float]) -> None:
        self._frozen_after = frozen_after
        self._ignored = settings.ignore
        timing = Timing(settings.dead_after, clear_after=2 * MINUTE)
        self._suspects = Latches(timing, memory.keep("sensor_dead", dict[str, LatchState]))
        self._seen = memory.keep("sensors seen", set[str])

    def began(self) -> dict[str, float]:
        return self._suspects.raised()

    def step(self, now: Moment, frame: Frame) -> Alert:
        watched = frame.values.keys() - self._ignored
        missing = {name for name in watched if frame.values[name] is None}
        self._seen |= watched - missing
        overdue = missing - (frame.awaited - self._suspects.raised().keys())
        for name in missing | self._suspects.names():
            unnoticed = self._frozen_after.get(name, 0) if frame.missing.get(name) == "frozen" else 0
            self._suspects[name].update(now, name in overdue, unnoticed)
        self._suspects.keep_only(missing | (watched & self._suspects.raised().keys()))
        if dead := self._suspects.raised():
            why = {name: frame.missing.get(name, "just back") for name in sorted(dead)}
            reasons = ", ".join(f"{name} ({each}{' at one value' * (each == 'frozen')})" for name, each in why.items())
            return {**active(min(dead.values()), f"No reading from {reasons}."), "sensors": sorted(dead)}
        if unseen := sorted(missing - self._seen):
            return {**cannot_tell("Waiting for a first reading."), "sensors": unseen}
        return {"state": "clear"}


class UnreliableModels:
    def __init__(self, memory: Memory) -> None:
        self._latches = Latches(Timing(0, clear_after=HOUR), memory.keep("model_unreliable", dict[str, LatchState]))

    def step(self, now: Moment, unreliable: Mapping[str, bool | None]) -> Alert:
        self._latches.keep_only(unreliable)
        for name, verdict in unreliable.items():
            self._latches[name].update(now, verdict)
        if losing := self._latches.raised():
            names = sorted(losing)
            return {
                **active(min(losing.values()), f"Its answers have not matched the readings: {', '.join(names)}."),
                "models": names,
            }
        if any(self._latches[name].known for name in unreliable):
            return {"state": "clear"}
        return cannot_tell("No model has a day of live scores yet.")


def deviation(reading: float | None, estimate: Estimate) -> float | None:
    """How far a reading is above (+) or below (-) its estimate, where 1 is `FAR`."""
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if reading is None or value is None or low is None or high is None or high <= low:
        return None
    # The wider side counts, since a band is cut short at a bound such as 100% humidity.
    return (reading - value) / (FAR * max(high - value, value - low))


class DriftingSensors:
    def __init__(self, settings: AlertSettings, memory: Memory) -> None:
        self._ignored = settings.ignore
        timing = Timing(settings.drift_after, clear_after=HOUR, calm=0.5)
        self._above = Latches(timing, memory.keep("sensor_drift above", dict[str, LatchState]))
        self._below = Latches(timing, memory.keep("sensor_drift below", dict[str, LatchState]))

    def began(self) -> dict[str, float]:
        return self._above.raised() | self._below.raised()

    def step(self, now: Moment, frame: Frame, predictions: Sequence[Prediction]) -> Alert:
        levels = self._deviations(frame, predictions)
        for name in levels.keys() | self._above.names():
            level = levels.get(name)
            self._above[name].update(now, level)
            self._below[name].update(now, None if level is None else -level)
        above, below = self._above.raised(), self._below.raised()
        if drifting := above | below:
            names = sorted(drifting)
            sides = ", ".join(f"{name} reads {'high' if name in above else 'low'}" for name in names)
            return {**active(min(drifting.values()), f"Against the climate model, {sides}."), "sensors": names}
        if levels and None not in levels.values():
            in_doubt = any(self._above[name].in_doubt or self._below[name].in_doubt for name in levels)
            return cannot_tell(IN_DOUBT) if in_doubt else {"state": "clear"}
        return cannot_tell("A probe or its estimate is missing or in doubt." if levels else "No climate model runs.")

    def _deviations(self, frame: Frame, predictions: Sequence[Prediction]) -> dict[str, float | None]:
        """Each probe's least deviation from the models that estimate it."""
        found: dict[str, list[float]] = {}
        for prediction in predictions:
            if prediction.horizon_min:
                continue
            sound = frame.clock_trusted and not prediction.blind and "extrapolating" not in prediction.flags
            # A drifting probe widens the published band, and must not silence its own alert.
            as_trained = prediction.as_trained if isinstance(prediction, BandPrediction) else None
            for name, estimate in (as_trained or prediction["values"]).items():
                if name in frame.values and name not in self._ignored:
                    level = deviation(frame.values[name], estimate) if sound else None
                    found.setdefault(name, []).extend(() if level is None else (level,))
        return {name: min(levels, key=abs, default=None) for name, levels in found.items()}
