"""What the daemon asks each tick: the billed demand and every alert."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edge_agent.advice.faults import DeadSensors, DriftingSensors, UnreliableModels
from edge_agent.advice.latch import Moment, cannot_tell, grace
from edge_agent.advice.load_faults import LoadFaults
from edge_agent.advice.loads import Load, LoadAdvice
from edge_agent.advice.settings import AlertSettings
from edge_agent.advice.unexpected import UnexpectedDemand, WithheldSpan
from edge_agent.core.memory import Memory
from edge_agent.core.payloads import Alert
from edge_agent.core.times import HOUR
from edge_agent.learn.recipe import Recipe
from edge_agent.models import kinds
from edge_agent.models.base import Model
from edge_agent.models.load.model import ExcessPrediction, LoadModel
from edge_agent.models.load.recipe import LoadRecipe
from edge_agent.models.peak.recipe import PeakRecipe
from edge_agent.models.predictions import Prediction
from edge_agent.plans.timeline import Plans
from edge_agent.table import Frame, Table
from edge_agent.tariff.calendar import month_start
from edge_agent.tariff.settings import TariffSettings

PEAK, LOAD = "_peak", "_load"


@dataclass(frozen=True, slots=True)
class Advice:
    demand: dict[str, Any] | None
    """payloads.Demand without `time` and `expires`; None with no tariff."""
    alerts: dict[str, Alert]
    exclusions: list[WithheldSpan]
    """Spans to keep out of training."""
    began: dict[str, dict[str, float]]
    """For the alerts that wait before they name a sensor, when each sensor's fault began."""
    by_load: Mapping[str, LoadAdvice]
    """Empty with no tariff."""
    loads: Sequence[Load]
    """With their faults."""


@dataclass
class _Stopwatch:
    """The running time, which goes on from one start of the daemon to the next."""

    time: float = 0
    elapsed: float = 0


def recipes(
    meter: str, tariff: TariffSettings | None = None, loads: Mapping[str, float | None] | None = None
) -> dict[str, Recipe]:
    """The internal models that the alerts need. `loads` is as `full_levels` gives it."""
    load = LoadRecipe(kind="load", target=(meter,), counter=tariff.counter if tariff else None, loads={**(loads or {})})
    if not tariff or not tariff.has_limit:
        return {LOAD: load}
    return {PEAK: PeakRecipe(kind="peak", target=(meter,), tariff=tariff.without_prices()), LOAD: load}


class Advisor:
    def __init__(
        self,
        tariff: TariffSettings | None,
        alerts: AlertSettings,
        *,
        zone: str,
        period: float,
        memory: Memory | None = None,
        frozen_after: Mapping[str, float] | None = None,
        label: Callable[[str], str] = str,
    ) -> None:
        memory = memory or Memory()
        self._tariff = tariff
        self._zone = zone
        self._period = period
        self._stopwatch = memory.keep("stopwatch", _Stopwatch)
        self._demand = None
        if self._tariff:
            from edge_agent.advice.demand import DemandWatch  # A site with no tariff doesn't load it.

            self._demand = DemandWatch(self._tariff, alerts, zone, period, memory)
        self._unexpected = UnexpectedDemand(memory, label)
        self._load_faults = LoadFaults(memory, alerts.ignore, label)
        self._dead = DeadSensors(alerts, memory, frozen_after or {})
        self._drifting = DriftingSensors(alerts, memory)
        self._unreliable = UnreliableModels(memory)

    def history_needed(self, now: float) -> tuple[list[str], float]:
        """The sensors that `warm` wants, and from when: this month's meter readings."""
        if not self._tariff:
            return [], now
        start = month_start(now, self._zone) - HOUR
        return [name for name in (self._tariff.meter, self._tariff.counter) if name], start

    def warm(self, history: Table) -> None:
        """Take up the block in progress and the month's peak after a restart."""
        if self._demand:
            self._demand.meter.warm(history)

    def step(
        self,
        frame: Frame,
        predictions: Mapping[str, Sequence[Prediction]],
        models: Mapping[str, Model],
        unreliable: Mapping[str, bool | None],
        loads: Sequence[Load] = (),
        plans: Plans | None = None,
    ) -> Advice:
        now = self._advance(frame)
        peak, load = (next(iter(predictions.get(name, ())), None) for name in (PEAK, LOAD))
        load_model = models.get(LOAD)
        load_model = load_model if isinstance(load_model, LoadModel) else None
        load_fault, faulty_spans = self._load_faults.step(now, frame, load_model)
        loads = self._load_faults.marked(loads, load_model)
        demand, peaks = None, dict.fromkeys(("peak_likely", "peak_imminent"), cannot_tell("The site has no tariff."))
        by_load: Mapping[str, LoadAdvice] = {}
        if self._demand:
            modelled = peak["probability"] if peak else None
            demand, peaks, by_load = self._demand.step(now, frame, modelled, loads, plans or Plans())
        excess = load.values if isinstance(load, ExcessPrediction) else None
        unexpected_demand, exclusions = self._unexpected.step(now, frame, excess, load_model, loads)
        exclusions += faulty_spans
        checking = (name for name, model in models.items() if kinds.of(model).checks_probes)
        of_probes = [made for name in checking for made in predictions.get(name, ())]
        published = {name: verdict for name, verdict in unreliable.items() if name not in (PEAK, LOAD)}
        alerts = {
            **peaks,
            "unexpected_demand": unexpected_demand,
            "load_fault": load_fault,
            "sensor_dead": self._dead.step(now, frame),
            "sensor_drift": self._drifting.step(now, frame, of_probes),
            "model_unreliable": self._unreliable.step(now, published),
        }
        began = {"sensor_dead": self._dead.began(), "sensor_drift": self._drifting.began()}
        return Advice(demand, alerts, exclusions, began, by_load, loads)

    def _advance(self, frame: Frame) -> Moment:
        """A clock step or an outage counts as one tick, so that it neither raises nor clears an alert."""
        time, watch, period = frame.time, self._stopwatch, self._period
        passed, watch.time = time - watch.time, time
        watch.elapsed += passed if 0 <= passed <= grace(period) else period
        return Moment(time, watch.elapsed, period, frame.clock_confirmed, frame.clock_step)
