"""From a tick's readings to its predictions, advice and costs."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from edge_agent.core.clock import Clock
from edge_agent.core.payloads import Flag
from edge_agent.daemon.advice import Advising
from edge_agent.daemon.background import Background
from edge_agent.daemon.keeper import Keeper
from edge_agent.daemon.meter import Checked, MeterWatch
from edge_agent.daemon.models import Models
from edge_agent.daemon.plans import Planning
from edge_agent.history.recorder import Recorder
from edge_agent.models.predictions import Prediction
from edge_agent.publish import messages
from edge_agent.site import Site
from edge_agent.table import Frame
from edge_agent.training.site_models import SiteModels

if TYPE_CHECKING:
    from edge_agent.daemon.cost import Costing


class Reasoning:
    """It holds no connection, so a reload makes a new one. What it must not forget is in the keeper."""

    def __init__(
        self,
        stack: ExitStack,
        site: Site,
        site_models: SiteModels,
        recorder: Recorder,
        keeper: Keeper,
        plans: Planning,
        clock: Clock,
        *,
        clock_trusted: bool,
        in_child: bool,
        flags: Sequence[Flag],
    ) -> None:
        """Its parts start now, and stop with the stack. `flags` go on every prediction."""
        self._site, self._plans, self._flags = site, plans, flags
        self._backgrounds: list[Background] = []

        def background(name: str) -> Background:
            self._backgrounds.append(made := Background(name))
            stack.callback(made.stop)
            return made

        now = clock.time() if clock_trusted else None
        self._meter = MeterWatch(site, recorder, keeper.memory, background("meter"))
        self._meter.start(now)
        self.models = Models(site, site_models, recorder, keeper, plans, clock, in_child=in_child)
        stack.callback(self.models.stop)
        self.models.start(clock_trusted=clock_trusted)
        self.advice = Advising(site, recorder, keeper.memory, background("advice"))
        self.advice.start(now)
        self._cost: Costing | None = None
        if site.tariff and site.tariff.has_prices:
            from edge_agent.daemon import cost

            self._cost = cost.Costing(site, recorder, keeper.memory, background("cost"))
            self._cost.start(now, plans.current)

    def answer(self, frame: Frame) -> tuple[Checked, dict[str, Prediction], dict[str, dict[str, Any]]]:
        """What the meter's check found, and by topic the predictions and all the payloads."""
        checked, plans = self._meter.check(frame), self._plans.current
        by_model = self.models.predict(checked.frame)
        predictions, payloads = {}, {}
        for name in self._site.models:
            for made in by_model.get(name, ()):
                topic = f"{name}/{messages.horizon_name(made.horizon_min)}"
                predictions[topic], payloads[topic] = made, self._payload(frame, name, made)
        for name, curve in self.models.curves().items():
            payloads[f"{name}/{messages.CURVE}"] = self._payload(frame, name, curve)
        others = {"meter_suspect": checked.alert, "model_stale": self.models.stale_alert()}
        payloads |= self.advice.payloads(checked.frame, by_model, self.models.predictors, plans, **others)
        if self._cost:
            payloads["cost"] = self._cost.payload(checked.frame, plans, payloads)
        return checked, predictions, payloads

    def after_publishing(self, checked: Checked) -> None:
        frame = checked.frame
        if checked.past_changed and frame.clock_trusted:
            self.models.revise(self._site.meter, checked.revised_from)
            self.advice.realign(frame.time)
        if self._cost:
            self._cost.after_publishing(frame, self._plans.current, past_changed=checked.past_changed)
        self.models.after_publishing(frame)

    def realign(self, now: float | None) -> None:
        """After a clock step. `now` is None while the clock is untrusted."""
        self._meter.realign()
        self.models.realign(clock_trusted=now is not None)
        self.advice.realign(now)
        if self._cost:
            self._cost.realign()

    def wait(self) -> None:
        """Until the work beside the tick is done."""
        for background in self._backgrounds:
            background.wait()
        self.models.wait_for_learner()

    def _payload(self, frame: Frame, name: str, made: Prediction) -> dict[str, Any]:
        predictor, flags = self.models.predictors[name], list(self._flags)
        if not frame.clock_trusted:
            flags.append("clock")
        horizons = predictor.model.card.horizons  # A curve answers for them all.
        if any(map(predictor.is_unreliable, [made.horizon_min] if made.horizon_min in horizons else horizons)):
            flags.append("unreliable")
        if name in self.models.stale:
            flags.append("stale")
        payload = messages.prediction(made, frame.time, predictor.model.id, flags)
        if because := payload.get("because"):
            loads = self.advice.loads(self.models.predictors)
            payload["because"] = messages.named_reasons(because, loads, self._site.label)
        return payload
