"""The site's plans at work: their sources are read off the tick's thread, and each change is stored."""

from functools import partial

import structlog

from edge_agent.core.clock import Clock
from edge_agent.core.errors import UserError
from edge_agent.core.payloads import PlanHealth
from edge_agent.core.times import HOUR
from edge_agent.daemon.background import Background
from edge_agent.history import plans
from edge_agent.history.recorder import Recorder
from edge_agent.history.store import History
from edge_agent.plans.sources import PlanSources
from edge_agent.plans.standing import KEPT_IN_MEMORY, Standing
from edge_agent.plans.timeline import Plans
from edge_agent.site import Site
from edge_agent.table import Table

log = structlog.get_logger()


class Planning:
    """`offline` reads no source: a replay has stored its plans beforehand."""

    def __init__(self, site: Site, recorder: Recorder, clock: Clock, *, offline: bool) -> None:
        self._site, self._recorder, self._clock = site, recorder, clock
        now = clock.time()
        stored = self._read(now - KEPT_IN_MEMORY)
        self._standing = {name: Standing(own, stored.max_ages.get(name)) for name, own in stored.versions.items()}
        client_id = site.mqtt.client_id_of(site.site.name)
        self.sources = PlanSources({} if offline else site.all_plans, site, site.mqtt, client_id, clock)
        self._readers = {name: Background(f"plan {name}") for name in self.sources.polls}
        self._stale: set[str] = set()
        self._logged: dict[str, str | None] = {}
        self._may_store = False
        self._as_planned: tuple[object, Table] | None = None
        self.current: Plans = self._as_they_stand(now)
        """The plans as they stand, and their values since before this month began. Replaced when one changes."""

    def start(self) -> None:
        self.sources.start()
        self._poll()

    def stop(self) -> None:
        self.sources.stop()
        for reader in self._readers.values():
            reader.stop()
        self._take_arrivals(self._clock.time())
        self._store(self._clock.time(), float("inf"))

    def wait(self) -> None:
        for reader in self._readers.values():
            reader.wait()

    def take(self, name: str, version: plans.Version, now: float, *, is_live: bool = True) -> None:
        if self._standing[name].take(version, now, is_live=is_live):
            self.current = self._as_they_stand(now)

    def update(self, now: float, *, clock_trusted: bool) -> None:
        """Take in what has arrived since the last tick."""
        self._take_arrivals(now)
        for name in self.sources.arrivals:
            problem = self.sources.problem(name) if self.sources.has_heard(name) else None
            if problem and problem != self._logged.get(name):
                log.warning("plan problem", plan=name, problem=problem)
            self._logged[name] = problem
        stale = {name for name, standing in self._standing.items() if standing.is_stale(now)}
        if stale != self._stale:
            self.current, self._stale = self._as_they_stand(now), stale
        self._may_store = clock_trusted
        self._store(now, self._clock.monotonic())
        self._poll()

    def health(self, now: float) -> dict[str, PlanHealth]:
        problems = {name: self.sources.problem(name) for name in self.sources.arrivals}
        return {name: own.health(now, self._site.zone, problems.get(name)) for name, own in self._standing.items()}

    def as_planned(self, now: float, lookback: float) -> Table:
        """What was planned for the past. It waits for the disk, at most once an hour."""
        key, known = (now // HOUR, lookback), self._as_planned
        if not known or known[0] != key:
            self._recorder.flush()
            known = self._as_planned = key, self._read(now - lookback).as_planned(now - lookback, now + HOUR)
        return known[1]

    def _take_arrivals(self, now: float) -> None:
        for name, arrivals in self.sources.arrivals.items():
            for _ in range(len(arrivals)):
                version, is_live = arrivals.popleft()
                self.take(name, version, now, is_live=is_live)

    def _read(self, start: float) -> Plans:
        try:
            with History(self._site.site.state_dir) as history:
                return self._site.stored_plans(history, start)
        except (OSError, UserError) as error:
            log.error("the stored plans are unreadable", error=str(error))
            return self._site.plans_of({})

    def _as_they_stand(self, now: float) -> Plans:
        return self._site.plans_of({name: [standing.version(now)] for name, standing in self._standing.items()})

    def _store(self, now: float, monotonic: float) -> None:
        for name, standing in self._standing.items():
            if self._may_store and (version := standing.unstored(now, monotonic)):
                self._recorder.change(partial(plans.add, name=name, version=version))

    def _poll(self) -> None:
        for name, reader in self._readers.items():
            if reader.is_idle:
                reader.submit(self.sources.polls[name])
