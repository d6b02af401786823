"""The advisor at work: its past, its payloads, and the spans that it keeps out of training."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from edge_agent.advice.advisor import LOAD, Advisor
from edge_agent.advice.latch import cannot_tell, with_local_time
from edge_agent.advice.loads import Load, LoadCounters
from edge_agent.core.memory import Memory
from edge_agent.core.payloads import ALERT_NAMES, Alert
from edge_agent.daemon.background import Background
from edge_agent.daemon.failure import Failure
from edge_agent.daemon.predictor import Predictor
from edge_agent.history.recorder import Recorder
from edge_agent.models.base import Model
from edge_agent.models.predictions import Prediction
from edge_agent.past.readings import former_names, read_past
from edge_agent.plans.timeline import Plans
from edge_agent.site import Site
from edge_agent.table import Frame


class Advising:
    def __init__(self, site: Site, recorder: Recorder, memory: Memory, background: Background) -> None:
        self._site = site
        self._recorder = recorder
        self._meter = site.meter if site.meter and site.is_in_kw(site.meter) else None
        self._counters = LoadCounters(site.site.period, memory)
        self._load_model: Model | None = None
        self._loads = site.all_loads(None)
        self._formerly = former_names(memory)
        alerts = site.alerts.model_copy(update={"ignore": (*site.alerts.ignore, *site.seldom_measured)})
        frozen_after = {name: sensor.frozen_after or 0 for name, sensor in site.all_sensors.items()}
        self._new_advisor = partial(
            Advisor,
            site.tariff_with_counter,
            alerts,
            zone=site.zone,
            period=site.site.period,
            memory=memory,
            frozen_after=frozen_after,
            label=site.label,
        )
        self._advisor = self._new_advisor()
        self._warmed: deque[Advisor] = deque(maxlen=1)
        self.began: Mapping[str, Mapping[str, float]] = {}
        self._failure = Failure("alerts failed")
        self._background = background

    def start(self, now: float | None) -> None:
        """`now` is None while the clock is untrusted, and nothing stored can be placed in time."""
        if (needed := self._counters.history_needed()) and (past := read_past(self._site, *needed, self._formerly)):
            self._counters.catch_up(past)
        if now is not None:
            self._warm(now)

    def realign(self, now: float | None) -> None:
        """After a clock step or an exclusion, the month's peak and the block so far come from history again."""
        if now is not None and self._site.tariff:
            self._background.submit(partial(self._warm_again, now))

    def _warm_again(self, now: float) -> None:
        self._recorder.flush()
        self._warm(now)

    def _warm(self, now: float) -> None:
        advisor = self._new_advisor()
        sensors, start = advisor.history_needed(now)
        if past := read_past(self._site, sensors, start, now + 1, self._formerly):
            advisor.warm(past)
            self._warmed.append(advisor)

    def loads(self, predictors: Mapping[str, Predictor]) -> list[Load]:
        model = predictors[LOAD].model if LOAD in predictors else None
        if model is not self._load_model:
            self._load_model, self._loads = model, self._site.all_loads(model)
        return self._loads

    def payloads(
        self,
        frame: Frame,
        predictions: Mapping[str, Sequence[Prediction]],
        predictors: Mapping[str, Predictor],
        plans: Plans,
        **others: Alert,
    ) -> dict[str, Any]:
        """If the advisor fails, every alert is `unknown`, and the rest of the site goes on.

        `others` are the alerts that are judged elsewhere.
        """
        if self._warmed:
            self._advisor = self._warmed.pop()
        models = {name: predictor.model for name, predictor in predictors.items() if not predictor.failure}
        unreliable = {name: _is_unreliable(predictors.get(name)) for name in self._site.models}
        loads = self.loads(predictors)
        with self._failure:
            advice = self._advisor.step(frame, predictions, models, unreliable, loads, plans)
            drawn = self._counters.payload(frame, advice.loads, self._meter, advice.by_load) if loads else None
        if error := self._failure.error:
            return {"alerts": dict.fromkeys(ALERT_NAMES, cannot_tell(f"The alerts failed: {error}"))}
        self.began = advice.began
        for span in advice.exclusions:
            self._recorder.exclude(*span)
        zone = self._site.zone
        alerts = {name: with_local_time(alert, zone) for name, alert in (advice.alerts | others).items()}
        return {"alerts": alerts} | {
            topic: each for topic, each in (("demand", advice.demand), ("loads", drawn)) if each
        }


def _is_unreliable(predictor: Predictor | None) -> bool | None:
    if predictor is None:
        return None
    if predictor.failure:
        return True
    known = {predictor.is_unreliable(horizon) for horizon in predictor.model.card.horizons} - {None}
    return any(known) if known else None
