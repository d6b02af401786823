"""One site at work: each tick reads the sensors, predicts, advises and publishes."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import structlog

from edge_agent.clock import Clock
from edge_agent.daemon.advice import Advice
from edge_agent.daemon.models import Models
from edge_agent.daemon.roster import Roster, load_roster
from edge_agent.daemon.schedule import ClockWatch
from edge_agent.errors import UserError
from edge_agent.history.lock import StateLock
from edge_agent.history.recorder import Recorder
from edge_agent.models.base import Prediction
from edge_agent.payloads import Flag
from edge_agent.publish import messages
from edge_agent.publish.delivery import Delivery
from edge_agent.publish.tick import Tick
from edge_agent.site import Site
from edge_agent.sources.collector import Collector
from edge_agent.table import Frame
from edge_agent.times import DAY
from edge_agent.version import VERSION

if TYPE_CHECKING:
    from edge_agent.web.server import StatusServer

log = structlog.get_logger()

POLL_SHARE = 0.7  # Of the period; the rest is for models and publishing.
LONGEST_POLL = 30


class Agent:
    """A context manager. Whoever holds it decides when to `tick`: the service by the clock, a replay by its file."""

    def __init__(self, site: Site, clock: Clock, *, simulated: bool = False) -> None:
        self.site = site
        self.page: StatusServer | None = None
        self._roster = load_roster(site)
        self._clock = clock
        self._flags: list[Flag] = ["simulated"] if simulated else []
        self._ticks = 0
        self._parts = ExitStack()

    def __enter__(self) -> Self:
        site = self.site
        with ExitStack() as stack:
            stack.enter_context(StateLock(site.site.state_dir))
            self._recorder = Recorder(site.site.state_dir, site.history, site.mqtt.outbox)
            self._recorder.start()
            stack.callback(self._recorder.stop)
            self._watch = ClockWatch(self._recorder.last_tick)
            self._check_clock()
            stack.callback(self._parts.close)
            self._start_parts(None)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start_parts(self, models_before: Models | None) -> None:
        site, parts, trusted = self.site, self._parts, self._watch.trusted
        if site.web:
            self._start_page()
        self.delivery = Delivery(site, self._recorder, self._clock)
        self.delivery.start()
        parts.callback(self.delivery.stop)
        self.collector = Collector(site, site.mqtt, site.mqtt.client_id_of(site.site.name), self._clock)
        self.collector.start()
        parts.callback(self.collector.stop)
        self.models = Models(site, self._roster, self._recorder, self._clock)
        parts.callback(self.models.stop)
        self.models.start(clock_trusted=trusted, before=models_before)
        self._advice = Advice(site, self._roster.counter, self._recorder)
        parts.callback(self._advice.stop)
        self._advice.start(self._clock.time() if trusted else None)

    def _start_page(self) -> None:
        from edge_agent.history.outbox import recent_messages
        from edge_agent.web.server import StatusServer

        self.page = StatusServer(self.site)
        self.page.start()
        self._parts.callback(self.page.stop)
        self.page.warm(recent_messages(self.site.site.state_dir, self._clock.time() - DAY))

    def reload(self, site: Site) -> None:
        """Change to new settings. If they are refused, with a UserError, the old ones go on."""
        old = self.site
        if (site.site.state_dir, site.history, site.mqtt.outbox) != (old.site.state_dir, old.history, old.mqtt.outbox):
            raise UserError("A change to state_dir, [history] or outbox needs a restart, not a reload.")
        before = self.site, self._roster
        roster = load_roster(site)
        try:
            self._restart_parts(site, roster)
        except Exception as error:
            try:
                self._restart_parts(*before)
            except Exception as second:  # Half a daemon must not go on looking well.
                raise RuntimeError("Neither the new settings nor the old ones start.") from second
            raise UserError(str(error)) from error

    def _restart_parts(self, site: Site, roster: Roster) -> None:
        self._parts.close()
        self._recorder.flush(5)
        self.site, self._roster, self.page = site, roster, None
        self._start_parts(self.models)

    def _check_clock(self) -> bool:
        self._synchronised = self._clock.synchronised()
        return self._watch.check(self._clock.time(), self._clock.monotonic(), synchronised=self._synchronised)

    def tick(self, time: float, poll_budget: float | None = None) -> Tick:
        began = perf_counter()
        if self._check_clock():
            log.warning("the clock stepped", trusted=self._watch.trusted, synchronised=self._synchronised)
            self.models.realign(clock_trusted=self._watch.trusted)
            self._advice.realign(time if self._watch.trusted else None)
        frame = self.collector.poll(time, poll_budget or min(POLL_SHARE * self.site.site.period, LONGEST_POLL))
        if not self._watch.trusted:
            frame = replace(frame, clock_trusted=False)
        self._ticks += 1

        predictions = self.models.predict(frame)
        payloads = {
            "readings": messages.readings(frame),
            **self._prediction_payloads(frame, predictions),
            **self._advice.payloads(frame, predictions, self.models.predictors),
            "health": self._health(),
        }
        stamps = messages.stamps(time, self.site.site.period)
        tick = Tick(frame, {topic: {**stamps, **payload} for topic, payload in payloads.items()})
        self.delivery.publish(tick)

        self.models.after_publishing(frame)
        if self.page:
            cards = {name: predictor.model.card for name, predictor in self.models.predictors.items()}
            self.page.update(tick, {name: card.targets[0] for name, card in cards.items() if card.kind == "energy"})
        _log(tick, perf_counter() - began)
        return tick

    def _prediction_payloads(self, frame: Frame, predictions: Mapping[str, list[Prediction]]) -> dict[str, Any]:
        site_flags: list[Flag] = self._flags if frame.clock_trusted else [*self._flags, "clock"]
        payloads = {}
        for name in self.site.models:
            for made in predictions.get(name, ()):
                predictor = self.models.predictors[name]
                flags = [*site_flags, "unreliable"] if predictor.is_unreliable(made.horizon_min) else site_flags
                topic = f"{name}/{messages.horizon_name(made.horizon_min)}"
                payloads[topic] = messages.prediction(made, frame.time, predictor.model.id, flags)
        return payloads

    def _health(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "ticks": self._ticks,
            "clock": {"synchronised": self._synchronised, "trusted": self._watch.trusted},
            "sources": self.collector.health(),
            "outputs": self.delivery.health(),
            "storage": self._recorder.health(),
            "models": self.models.health(),
        }


def _log(tick: Tick, seconds: float) -> None:
    frame, health = tick.frame, tick.messages["health"]
    log.info(
        "tick",
        time=health["time"],
        ms=round(seconds * 1000, 1),
        read=len(frame.values) - len(frame.missing),
        missing=len(frame.missing),
        intervals={topic: payload["interval"] for topic, payload in tick.messages.items() if "interval" in payload},
        outbox=max((output["depth"] for output in health["outputs"].values()), default=0),
    )
