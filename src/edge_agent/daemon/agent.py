"""One site at work: each tick reads the sensors, predicts, advises and publishes."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import structlog

from edge_agent.core.clock import Clock
from edge_agent.core.errors import UserError
from edge_agent.core.payloads import Flag
from edge_agent.core.version import VERSION
from edge_agent.daemon.keeper import Keeper
from edge_agent.daemon.plans import Planning
from edge_agent.daemon.reasoning import Reasoning
from edge_agent.daemon.schedule import ClockWatch
from edge_agent.history import folder, untrusted
from edge_agent.history.lock import StateLock
from edge_agent.history.recorder import Recorder
from edge_agent.mqtt.link import check_credentials
from edge_agent.publish import messages
from edge_agent.publish.delivery import Delivery, check_outputs
from edge_agent.publish.tags import CurrentTags
from edge_agent.publish.tick import Tick
from edge_agent.site import Site
from edge_agent.sources.collector import Collector
from edge_agent.sources.settings import SourceSettings
from edge_agent.training.site_models import SiteModels, load_site_models

if TYPE_CHECKING:
    from edge_agent.web.server import StatusServer

log = structlog.get_logger()

POLL_SHARE = 0.7  # Of the period; the rest is for models and publishing.
LONGEST_POLL = 30
FLUSH_ON_RELOAD = 5
_OPTIONAL_OUTPUTS = ("web", "sparkplug", "homeassistant", "modbus_server", "notify")


class Agent:
    """A context manager. Whoever holds it decides when to `tick`: the service by the clock, a replay by its file."""

    def __init__(
        self, site: Site, clock: Clock, *, simulated: bool = False, recorded: Mapping[str, float] | None = None
    ) -> None:
        """With `recorded`, a row that a replay keeps up to date, it is offline: it opens no connection or port."""
        self._recorded, self._offline = recorded, recorded is not None
        if self._offline:
            site = site.model_copy(update=dict.fromkeys(_OPTIONAL_OUTPUTS))
        self.site = site
        self.page: StatusServer | None = None
        self.reload_refused: str | None = None
        self._site_models = load_site_models(site)
        check_outputs(site, self._site_models.given)
        self._clock = clock
        self._flags: list[Flag] = ["simulated"] if simulated else []
        self._ticks = 0
        self._serving, self._outputs, self._sources, self._planning, self._answering = (ExitStack() for _ in range(5))

    def __enter__(self) -> Self:
        site = self.site
        with ExitStack() as stack:
            stack.enter_context(StateLock(site.site.state_dir))
            self._claim_folder()
            self._recorder = Recorder(site.site.state_dir, site.history, site.mqtt.outbox)
            self._recorder.start()
            stack.callback(self._recorder.stop)
            self._keeper = Keeper(self._recorder)
            self.memory = self._keeper.memory
            stack.callback(self._keeper.stop)
            self._watch = ClockWatch(self._recorder.last_tick)
            self._check_clock()
            for part in self._serving, self._outputs, self._sources, self._planning, self._answering:
                stack.enter_context(part)
            self._start_page()
            self._start_outputs()
            self._start_sources(None)
            self._start_plans()
            self._start_reasoning()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _claim_folder(self) -> None:
        folder.claim(self.site.site.state_dir, self.site.site.name, is_set_up=bool(self.site.all_sensors))

    def _start_page(self) -> None:
        self.page = None
        if self.site.web:
            from edge_agent.web.server import StatusServer

            self.page = StatusServer(self.site, simulated="simulated" in self._flags)
            self.page.start()
            self._serving.callback(self.page.stop)

    def _start_outputs(self) -> None:
        self.delivery = Delivery(self.site, self._recorder, self._clock, offline=self._offline)
        self.delivery.start()
        self._outputs.callback(self.delivery.stop)

    def _start_sources(self, before: Collector | None) -> None:
        site = self.site
        collector = Collector(
            site, site.mqtt, site.mqtt.client_id_of(site.site.name), self._clock, before, self._recorded, self.memory
        )
        self.collector = self._sources.enter_context(collector)

    def _start_plans(self) -> None:
        self.plans = Planning(self.site, self._recorder, self._clock, offline=self._offline)
        self._planning.callback(self.plans.stop)
        self.plans.start()

    def _start_reasoning(self) -> None:
        self._tags = CurrentTags(self.site)
        self._reasoning = Reasoning(
            self._answering,
            self.site,
            self._site_models,
            self._recorder,
            self._keeper,
            self.plans,
            self._clock,
            clock_trusted=self._watch.trusted,
            in_child=not self._offline,
            flags=self._flags,
        )
        self.models = self._reasoning.models

    def reload(self, site: Site) -> None:
        """Change to new settings. If they are refused, with a UserError, the old ones go on."""
        old, old_site_models = self.site, self._site_models
        if (site.site.state_dir, site.history, site.mqtt.outbox) != (old.site.state_dir, old.history, old.mqtt.outbox):
            raise UserError("A change to state_dir, [history] or outbox needs a restart, not a reload.")
        folder.require_owner(site.site.state_dir, site.site.name)
        site_models = load_site_models(site)
        check_outputs(site, site_models.given)
        for broker in site.all_brokers:
            check_credentials(broker)
        try:
            self._change_to(site, site_models)
        except Exception as error:
            try:
                self._change_to(old, old_site_models)
            except Exception as second:  # Half a daemon must not go on looking well.
                raise RuntimeError("Neither the new settings nor the old ones start.") from second
            raise UserError(str(error)) from error
        self._claim_folder()

    def _change_to(self, site: Site, site_models: SiteModels) -> None:
        """Connections stay up where they can: a new one makes `status` flap, and restarts each counter's power."""
        changed = {key for key in Site.model_fields if getattr(site, key) != getattr(self.site, key)}
        has_other_plans = site.all_plans != self.site.all_plans
        self._answering.close()
        if renew_plans := has_other_plans or changed & {"site", "mqtt", "tariff", *SourceSettings.model_fields}:
            self._planning.close()
        self._recorder.flush(FLUSH_ON_RELOAD)
        self.site, self._site_models = site, site_models
        if changed:
            self._serving.close()
            self._start_page()
        if changed & {"site", "mqtt", "sparkplug"}:
            self._outputs.close()
            self._start_outputs()
        elif changed or site.notify:  # Its URLs are in a file of their own.
            self.delivery.follow(site)
        if changed & {"site", "mqtt", *SourceSettings.model_fields}:
            self._sources.close()
            self._start_sources(None if changed & {"site", "mqtt", "brokers"} else self.collector)
        if renew_plans:
            self._start_plans()
        self._start_reasoning()

    def _check_clock(self) -> bool:
        self._synchronised = self._clock.synchronised()
        return self._watch.check(self._clock.time(), self._clock.monotonic(), synchronised=self._synchronised)

    def _follow_clock(self, time: float) -> None:
        watch, has_changed = self._watch, self._check_clock()
        if has_changed:
            log.warning("the clock stepped", trusted=watch.trusted, synchronised=self._synchronised)
            self._keeper.follow_clock(watch.step)
        for correction in (corrections := watch.corrections(time)):
            self._recorder.change(partial(untrusted.redate, correction=correction))
        if has_changed or corrections:
            self._reasoning.realign(time if watch.trusted else None)

    def tick(self, time: float, poll_budget: float | None = None) -> Tick:
        began = perf_counter()
        self._follow_clock(time)
        frame = self.collector.poll(time, poll_budget or min(POLL_SHARE * self.site.site.period, LONGEST_POLL))
        if self.page:
            self.page.pause()
        watch = self._watch
        frame = replace(frame, clock_trusted=watch.trusted, clock_confirmed=watch.confirmed, clock_step=watch.step)
        self._ticks += 1
        self.plans.update(time, clock_trusted=watch.trusted)

        checked, predictions, answers = self._reasoning.answer(frame)
        payloads = {"readings": messages.readings(frame), **answers, "health": self._health()}
        stamps = messages.stamps(time, self.site.site.period)
        models = {name: predictor.model for name, predictor in self.models.predictors.items()}
        tags = self._tags.of(models)
        tick = Tick(frame, {topic: stamps | payload for topic, payload in payloads.items()}, predictions, tags)
        self.delivery.publish(tick)

        self._keeper.note(tick, self._reasoning.advice.began)
        self._reasoning.after_publishing(checked)
        if self.page:
            self.page.update(tick, models, self.plans.current, self.models.workings())
        _log(tick, perf_counter() - began)
        return tick

    def wait_for_background(self) -> None:
        """For a replay, whose next tick would otherwise come before any of that work is done."""
        self.plans.wait()
        self._reasoning.wait()

    def _health(self) -> dict[str, Any]:
        health: dict[str, Any] = {
            "version": VERSION,
            "ticks": self._ticks,
            "clock": {"synchronised": self._synchronised, "trusted": self._watch.trusted},
            "sources": self.collector.health(),
            "outputs": self.delivery.health(),
            "storage": self._recorder.health(),
            "models": self.models.health(),
        }
        if self.site.plans:
            health["plans"] = self.plans.health(self._clock.time())
        if self.reload_refused:
            health["reload_refused"] = self.reload_refused
        return health


def _log(tick: Tick, seconds: float) -> None:
    frame, health = tick.frame, tick.messages["health"]
    log.info(
        "tick",
        time=health["time"],
        ms=round(seconds * 1000, 1),
        read=len(frame.values) - len(frame.missing),
        missing=len(frame.missing),
        intervals={topic: made["interval"] for topic, made in tick.intervals.items()},
        outbox=max((output["depth"] for output in health["outputs"].values()), default=0),
    )
