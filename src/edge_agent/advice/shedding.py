"""Which loads to switch off for the block in progress, and which may start."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_agent.advice.latch import Moment, grace
from edge_agent.advice.loads import Load, LoadAdvice, Values
from edge_agent.advice.projection import Projection
from edge_agent.core.memory import Memory
from edge_agent.core.times import DAY, MINUTE

MARGIN = 0.03
"""Advice changes back only with this share of the limit to spare, so that noise doesn't turn it."""
REST = 5 * MINUTE
"""How long a load doesn't fit, once it was shed or stopped fitting."""
TURN = 10 * MINUTE
"""How long an idle load keeps room that another could use. Nobody may want it on."""
MOST_RESERVE = 0.05
"""As a share of the limit."""
RISE_HALF_LIFE = 7 * DAY


class Running(NamedTuple):
    load: Load
    kw: float | None


class Shedding(NamedTuple):
    shed: list[Running] | None
    savable: bool | None
    """False if the block passes its limit even with every load off that may be shed."""
    by_load: Mapping[str, LoadAdvice]


@dataclass
class _State:
    """Times are `Moment.elapsed`."""

    rise: float = 0
    """The largest recent step up, from one tick to the next, of the demand that can't be shed."""
    firm: float | None = None
    """That demand at the last tick."""
    known_at: float = 0
    on: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    fitted: dict[str, bool] = field(default_factory=dict)
    """The last answer for each idle load."""
    refused_at: dict[str, float] = field(default_factory=dict)
    turn_from: float | None = None
    passed_at: dict[str, float] = field(default_factory=dict)
    """When each idle load last let its turn go by."""


class Shedder:
    def __init__(self, memory: Memory) -> None:
        self._state = memory.keep("shedding", _State)

    def step(self, now: Moment, block: Projection, loads: Sequence[Load], values: Values) -> Shedding:
        if math.isnan(block.net):
            return Shedding(None, None, {})
        block, state = block.or_present(), self._state
        sheddable = [load for load in loads if load.order is not None and not load.fault.is_stuck]
        running = [Running(load, load.kw(values)) for load in sheddable if load.is_on(values)]
        running = [each for each in running if each.kw is None or each.kw > 0]
        most = sum(each.kw or 0 for each in running)
        self._follow_rises(now, block.net - most)
        # A load may start just after a tick, and it runs for a period before anything can be shed for it.
        unseen = state.rise * now.period / block.window
        reserve = min(unseen, MOST_RESERVE * min(block.limit, block.next_limit))

        shed = self._shed(now, block, running, reserve)
        state.named = [each.load.name for each in shed]
        state.refused_at |= dict.fromkeys(state.named, now.elapsed)
        fits = self._fits(now, block, loads, values, reserve)
        state.on = [each.load.name for each in running]
        is_measured = sheddable and all(load.kw(values) is not None for load in sheddable)
        by_load = {name: LoadAdvice(answer, name in state.named) for name, answer in fits.items()}
        return Shedding(shed, not block.is_lost and not (is_measured and block.to_shed() > most), by_load)

    def _follow_rises(self, now: Moment, firm: float) -> None:
        state = self._state
        passed = now.elapsed - state.known_at
        state.rise *= 0.5 ** (max(passed, 0) / RISE_HALF_LIFE)
        if state.firm is not None and passed <= grace(now.period):
            state.rise = max(state.rise, firm - state.firm)
        state.firm, state.known_at = firm, now.elapsed

    def _shed(self, now: Moment, block: Projection, running: Sequence[Running], reserve: float) -> list[Running]:
        is_last_tick = block.seconds_left <= now.period + 1e-3
        # Early on there is time to make the reserve later, and at the last tick nothing is left to keep it for.
        needed = block.to_shed(reserve if block.share_left <= 0.5 and not is_last_tick else 0)
        if is_last_tick:
            firm = max(block.net - sum(each.kw or 0 for each in running), 0)
            if firm + (block.present - firm) * now.period / block.window > block.next_limit - reserve:
                needed = max(needed, block.present - block.next_limit + reserve)  # Next tick would be too late.
        chosen = _first_loads(running, needed, self._state.named)
        if math.isinf(block.limit):
            return chosen
        not_clear_yet = _first_loads(running, block.to_shed(reserve + MARGIN * block.limit), self._state.named)
        return chosen + [each for each in not_clear_yet if each not in chosen and each.load.name in self._state.named]

    def _fits(
        self, now: Moment, block: Projection, loads: Sequence[Load], values: Values, reserve: float
    ) -> dict[str, bool | None]:
        """A running load fits if it may stay on. The idle ones that may be shed share the room."""
        state, fits = self._state, dict[str, bool | None]()
        room = -math.inf if state.named else min(block.room(reserve), block.next_limit - reserve - block.net)
        limit = min(block.limit, block.next_limit)
        margin = MARGIN * limit if math.isfinite(limit) else 0
        idle, starting = [], 0.0
        for load in loads:
            if load.is_on(values):
                fits[load.name] = load.name not in state.named and (load.order is not None or not block.is_over)
                starting += (load.kw(values) or 0) * (load.order is not None and load.name not in state.on)
            elif load.is_on(values) is not None and load.draw.kw is not None:
                idle.append(load)
        idle.sort(key=lambda load: (state.passed_at.get(load.name, -math.inf), -(load.order or 0)))
        promised, holders, is_contested = 0.0, [], False
        for load in idle:
            name, kw, before = load.name, load.draw.kw or 0, state.fitted.get(load.name)
            # The meter may not show yet a load that has only just started.
            wanted = kw + (margin + starting if before is False or name in state.on else 0)
            is_rested = now.elapsed - state.refused_at.get(name, -math.inf) >= REST
            fits_alone = kw <= 0 or room == math.inf or (is_rested and wanted <= room)
            fits[name] = fits_alone and (load.order is None or kw <= 0 or wanted + promised <= room)
            if before and not fits[name]:
                state.refused_at[name] = now.elapsed
            is_contested |= fits_alone and not fits[name]
            if fits[name] and load.order is not None and kw > 0:
                promised += kw
                holders.append(name)
        state.fitted = {load.name: bool(fits[load.name]) for load in idle}
        self._take_turns(now, holders if is_contested else [])
        return {load.name: None if (load.draw.kw or 0) < 0 else fits.get(load.name) for load in loads}

    def _take_turns(self, now: Moment, holders: Sequence[str]) -> None:
        """`holders` are the idle loads whose room keeps another from starting."""
        state = self._state
        state.passed_at = {name: at for name, at in state.passed_at.items() if name in state.fitted}
        if not holders:
            state.turn_from = None
        elif state.turn_from is None:
            state.turn_from = now.elapsed
        elif now.elapsed + now.period - state.turn_from >= TURN:
            state.passed_at |= dict.fromkeys(holders, now.elapsed)
            state.turn_from = None


def _first_loads(running: Sequence[Running], needed: float, named: Sequence[str]) -> list[Running]:
    """From the lowest number up, until they draw `needed`. One whose draw is unknown counts for nothing.

    Among equal numbers: one that is named already, else the smallest that is enough, else the largest.
    """

    def rank(each: Running) -> tuple[int, bool, bool, float]:
        kw = each.kw or 0
        return each.load.order or 0, each.load.name not in named, kw < needed, kw if kw >= needed else -kw

    left, chosen = list(running), []
    while left and needed > 1e-6:
        chosen.append(first := min(left, key=rank))
        left.remove(first)
        needed -= first.kw or 0
    return chosen
