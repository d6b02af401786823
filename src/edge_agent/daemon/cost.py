"""The `cost` topic at work: the month is read from history off the tick's thread. Only the tariff is stored."""

from collections import deque
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from edge_agent.advice.bill import MARGIN
from edge_agent.advice.cost import CostWatch, Settled, settle
from edge_agent.core.memory import Memory
from edge_agent.core.tags import Messages
from edge_agent.core.times import HOUR, MINUTE
from edge_agent.daemon.background import Background
from edge_agent.daemon.failure import Failure
from edge_agent.history import tariffs
from edge_agent.history.recorder import Recorder
from edge_agent.history.store import History
from edge_agent.past.bills import read_metered, site_billing
from edge_agent.past.readings import former_names
from edge_agent.plans.timeline import Plans, merged
from edge_agent.publish.messages import CURVE
from edge_agent.site import Site
from edge_agent.table import Frame
from edge_agent.tariff.calendar import local_date, month_start

SETTLE_EVERY = 3 * HOUR
RETRY_AFTER = 5 * MINUTE


class Costing:
    """For a site whose tariff has prices."""

    def __init__(self, site: Site, recorder: Recorder, memory: Memory, background: Background) -> None:
        assert site.tariff
        self._site, self._recorder, self._billing = site, recorder, site_billing(site)
        self._formerly = former_names(memory)
        curves = [f"{name}/{CURVE}" for name in site.outlooks if site.targets_of(name) == (site.meter,)]
        self._watch = CostWatch(self._billing, curves)
        self._settled: deque[tuple[int, Settled]] = deque(maxlen=1)
        self._clock_steps = 0
        self._price_plans = [name for name in site.tariff.price_plans if name in site.plans]
        self._plans: Plans | None = None
        self._due = 0.0
        self._kept_month: date | None = None
        self._failure = Failure("the costs failed")
        self._background = background

    def start(self, now: float | None, plans: Plans) -> None:
        """`now` is None while the clock is untrusted."""
        if now is not None:
            self._read_again(now, plans)
            self._background.wait()

    def realign(self) -> None:
        """After a clock step."""
        self._watch.forget()
        self._clock_steps += 1
        self._due = 0

    def payload(self, frame: Frame, plans: Plans, messages: Messages) -> dict[str, Any]:
        with self._failure:
            if self._settled and (latest := self._settled.pop())[0] == self._clock_steps:
                self._watch.take_up(latest[1])
            return self._watch.step(frame, plans, messages)
        return self._watch.unknown(f"The costs failed: {self._failure.error}")

    def after_publishing(self, frame: Frame, plans: Plans, *, past_changed: bool) -> None:
        if past_changed or self._has_other_prices(plans):
            self._due = 0
        if frame.clock_trusted and frame.time >= self._due and self._background.is_idle:
            self._read_again(frame.time, plans, after_flush=True)

    def _has_other_prices(self, plans: Plans) -> bool:
        """A new lamp plan or weather forecast is no reason to read the month again."""
        before, self._plans = self._plans, plans
        if before is plans or not before:
            return False
        pairs = ((before.versions[name], plans.versions[name]) for name in self._price_plans)
        return not all(np.array_equal(merged(old)[1:], merged(new)[1:], equal_nan=True) for old, new in pairs)

    def _read_again(self, now: float, plans: Plans, *, after_flush: bool = False) -> None:
        self._plans, self._due = plans, now + SETTLE_EVERY
        if (month := local_date(now, self._site.zone).replace(day=1)) != self._kept_month:
            self._kept_month = month
            self._recorder.change(partial(tariffs.keep, month=month, terms=self._billing.tariff.terms))
        self._background.submit(partial(self._read, now, plans, self._clock_steps, after_flush))

    def _read(self, now: float, plans: Plans, clock_steps: int, after_flush: bool) -> None:
        try:
            # While the disk fails, the ticks in memory are all there is of the last hours.
            if after_flush and not self._recorder.flush() and self._watch.has_history:
                return
            with History(self._site.site.state_dir) as history:
                start = month_start(now, self._site.zone) - MARGIN
                month = read_metered(history, self._site, self._billing, start, now + 1, self._formerly)
            self._settled.append((clock_steps, settle(self._billing, month, plans, now)))
        except Exception:
            self._due = now + RETRY_AFTER
            raise
