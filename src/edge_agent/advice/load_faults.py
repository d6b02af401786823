"""The alert for a device that doesn't draw what its state says.

Each switching gives evidence: how much better a fault explains the meter's step than chance does, as a log ratio.
Evidence adds up from one switching to the next, so a small load on a busy meter takes a few, and a large one only one.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edge_agent.advice.latch import Moment, active, cannot_tell
from edge_agent.advice.loads import Fault, Load
from edge_agent.advice.unexpected import WithheldSpan
from edge_agent.core.memory import Memory
from edge_agent.core.payloads import Alert
from edge_agent.core.times import DAY, HOUR, MINUTE, utc_offset
from edge_agent.history.exclusions import LOAD_FAULT
from edge_agent.models.load.draw import Draw, kw_text
from edge_agent.models.load.model import LoadModel
from edge_agent.models.load.robust import density
from edge_agent.models.load.switchings import CONFIRM, LONGEST_GAP, OFF, SETTLE, MeterRows, Step, UsualRest, step_at
from edge_agent.table import Frame

RAISE_AT = 5.5
MOST_EVIDENCE = RAISE_AT + 2
CLEAR_AT = 2.0
IMPOSSIBLE = 8.0
"""The evidence in a meter that is too low for the load to be drawing what it should."""
FLOOR_MARGIN = 0.035
"""How far below its floor the rest must be for that, as a share of the meter's range."""
TIE = 2.0
"""Loads whose evidence is this close to the best can't be told apart."""
TOLERANCE = 0.03
LOSSES = np.linspace(0.25, 0.85, 25)
"""The shares of its draw that a load may have lost, if it draws clearly less."""
WITHHOLD_LOSS = DAY
"""For so long, drawing less is kept out of training. After that it may be a real change."""
_PIECE = 15 * MINUTE


@dataclass
class _Load:
    draw: Draw
    """What it should draw. While it is faulty, no training changes this."""
    evidence: float = 0
    since: float | None = None
    is_raised: bool = False
    is_unsure: bool = False
    """Another load explains the fault as well."""
    kind: Literal["dead", "stuck", "less"] = "dead"
    lost: float = 1
    rest_then: float | None = None
    """The rest just after its last switching."""
    withheld_to: float | None = None


class LoadFaults:
    def __init__(self, memory: Memory, ignore: Collection[str], label: Callable[[str], str]) -> None:
        self._loads = memory.keep("load_fault", dict[str, _Load])
        self._ignored, self._label = ignore, label
        self._rows: list[tuple[float, float, dict[str, float | None]]] = []
        self._judged_to = -np.inf

    def step(self, now: Moment, frame: Frame, model: LoadModel | None) -> tuple[Alert, list[WithheldSpan]]:
        self._follow(now, frame, model)
        meter = frame.values.get(model.card.targets[0]) if model else None
        if model and model.usual and self._loads and meter is not None:
            self._observe(frame, meter, model, model.usual)
        raised = {name: load for name, load in self._loads.items() if load.is_raised}
        if raised:
            alert = active(min(load.since or now.time for load in raised.values()), self._describe(raised.values()))
            alert["sensors"] = sorted(sensor for load in raised.values() for sensor in load.draw.sensors)
        elif not self._loads:
            alert = cannot_tell("No load's draw is known well enough yet.")
        elif meter is None or all(load.draw.level(frame.values) is None for load in self._loads.values()):
            alert = cannot_tell("The meter or the loads' states are missing.")
        else:
            alert = {"state": "clear"}
        return alert, [span for load in self._loads.values() if (span := _withhold(load, now.time))]

    def marked(self, loads: Sequence[Load], model: LoadModel | None) -> list[Load]:
        """The loads, with the faults that stand."""
        faults = {
            sensor: _fault(load, model.draws.get(name, load.draw) if model else load.draw)
            for name, load in self._loads.items()
            if load.is_raised
            for sensor in load.draw.sensors
        }
        return [load._replace(fault=faults.get(load.draw.sensors[0], Fault())) for load in loads]

    def _follow(self, now: Moment, frame: Frame, model: LoadModel | None) -> None:
        """Take up the model's draws, but for loads that are faulty."""
        watched = {name: model.draws[name] for name in model.usual.misses} if model and model.usual else {}
        for name, draw in watched.items():
            load = self._loads.setdefault(name, _Load(draw))
            if not load.is_raised:
                load.draw = draw
            elif load.kind == "less" and draw.changed_at != load.draw.changed_at and _has_learned(load, draw):
                self._loads[name] = _Load(draw)
        for name, load in list(self._loads.items()):
            is_unwanted = any(each in self._ignored or each not in frame.values for each in load.draw.sensors)
            if is_unwanted or not (load.is_raised or name in watched):
                del self._loads[name]
            elif load.since is not None:
                load.since += now.clock_step

    def _observe(self, frame: Frame, meter: float, model: LoadModel, usual: UsualRest) -> None:
        """Keep a row a minute, and judge each once the time after it has been seen."""
        if self._rows and frame.time < self._rows[-1][0]:
            self._rows, self._judged_to = [], -np.inf
        if self._rows and frame.time // MINUTE == self._rows[-1][0] // MINUTE:
            return
        draws = {name: draw for name, draw in model.draws.items() if draw.kw != 0}
        draws |= {name: load.draw for name, load in self._loads.items()}
        self._rows = [row for row in self._rows if row[0] >= frame.time - 2 * LONGEST_GAP - CONFIRM]
        self._rows.append((frame.time, meter, {name: draw.level(frame.values) for name, draw in draws.items()}))
        times, meters = np.array([row[:2] for row in self._rows]).T
        levels = np.array([[row[2].get(name) for row in self._rows] for name in draws], dtype=float).clip(min=0)
        levels /= np.array([[draw.full] for draw in draws.values()])
        readings = MeterRows.of(times, meters, levels, np.array([draw.kw or 0 for draw in draws.values()]))
        is_stuck = not usual.repeats and len(meters) > 3 and not np.ptp(meters[times >= frame.time - LONGEST_GAP - 1])
        for row in np.flatnonzero((times > self._judged_to) & (times <= frame.time - CONFIRM + 1)).tolist():
            self._judged_to = time = float(times[row])
            if is_stuck or not (step := step_at(readings, row)):
                continue
            moved = np.abs(step.now - step.was) > OFF
            if any(draw.kw is None and has_moved for draw, has_moved in zip(draws.values(), moved, strict=True)):
                continue
            hour = int((time + utc_offset(time, model.card.zone)) % DAY // HOUR)
            floor = usual.floors[hour] if frame.clock_trusted else min(usual.floors)
            # A rest below 0 holds a generator that has no sensor, and a brighter day may take it lower still.
            if np.isnan(levels[:, row]).any() or floor < -FLOOR_MARGIN * usual.span:
                floor = -np.inf
            loads = {index: self._loads[name] for index, name in enumerate(draws) if name in self._loads}
            if readings.switched[row]:
                _judge_switching(step, {at: load for at, load in loads.items() if step.toggled[at]}, usual, floor, time)
            else:
                _judge_running(step, loads, usual, floor, time)

    def _describe(self, loads: Collection[_Load]) -> str:
        sentences = [_sentence(load, load.draw.label(self._label)) for load in loads]
        if sum(load.is_unsure for load in loads) > 1:
            sentences.append("The meter can't tell these apart, so it may be only one of them.")
        return " ".join(sentences)


def _judge_switching(step: Step, loads: dict[int, _Load], usual: UsualRest, floor: float, time: float) -> None:
    """Did the loads that switched make their steps?"""
    if not loads:
        return
    expected = {at: (load.draw.kw or 0) * (step.now[at] - step.was[at]) for at, load in loads.items()}
    blurs = {at: _blur(load.draw) for at, load in loads.items()}
    blur = float(np.linalg.norm([*blurs.values(), step.drift]))
    spreads = (usual.misses.get(load.draw.name, usual.changes) for load in loads.values())
    healthy = max(density(spread, usual.span, step.miss, step.wavering, blur) for spread in spreads)
    found = {}
    for at in loads:
        of_others = max(blur**2 - blurs[at] ** 2, 0) ** 0.5
        nothing = density(usual.changes, usual.span, step.miss + expected[at], step.wavering, of_others)
        less = density(usual.changes, usual.span, step.miss + LOSSES * expected[at], step.wavering, blur)
        evidence, lost = math.log((nothing + less / 2) / healthy), float(-step.miss / expected[at])
        if step.now[at] > step.was[at] and 0 < expected[at] / 6 < _shortfall(step, floor, usual) < 1.2 * expected[at]:
            evidence = max(evidence, 0) + IMPOSSIBLE
        if loads[at].is_raised and loads[at].lost == 1:
            nothing *= math.exp(TIE)  # One unclear step doesn't turn a failure into a loss.
        found[at] = evidence, 1.0 if nothing > less or lost > LOSSES[-1] else max(lost, LOSSES[0])
    blamed = _best({at: evidence + loads[at].evidence for at, (evidence, _) in found.items() if evidence > 0})
    for at, (evidence, lost) in found.items():
        load, is_on = loads[at], step.now[at] > step.was[at]
        if at in blamed and evidence > CLEAR_AT and not (load.is_raised and lost == load.lost == 1):
            # A missing step may also mean that the load had already changed by itself since its last switching.
            moved = 0 if load.rest_then is None else (step.before - load.rest_then) / expected[at]
            had_changed = abs(moved - 1) < 0.25 or (not is_on and step.before < floor + expected[at] / 4 < floor)
            load.kind, load.lost = "less" if lost < 1 else "dead" if is_on != had_changed else "stuck", lost
        if at in blamed:
            _add(load, evidence, time, is_unsure=len(blamed) > 1)
        else:
            _add(load, evidence if evidence <= 0 else -MOST_EVIDENCE * load.is_unsure, time, is_unsure=load.is_unsure)
        load.rest_then = step.after


def _judge_running(step: Step, loads: dict[int, _Load], usual: UsualRest, floor: float, time: float) -> None:
    """Did a load fail, or come right, without being switched?"""
    if not step.wavering < abs(step.miss) / 2:
        return  # One reading may be a glitch, or a switching whose state is late.
    found, shortfall = {}, _shortfall(step, floor, usual)
    for at, load in loads.items():
        kw = (load.draw.kw or 0) * step.now[at]
        if load.is_raised:
            mended = kw - (load.draw.kw or 0) if load.kind == "stuck" else kw * load.lost
            if _evidence_of(mended, step, load.draw, usual) > RAISE_AT:
                _add(load, -MOST_EVIDENCE, time, is_unsure=False)
                load.rest_then = None
        elif 0 < kw / 6 < shortfall < 1.2 * kw and (shortfall > 0.6 * kw or abs(step.miss + kw) < 0.2 * kw):
            found[at] = math.log(density(usual.changes, usual.span, step.miss + kw, step.wavering, _blur(load.draw)))
    blamed = _best(found)
    for at in blamed:
        loads[at].kind, loads[at].lost = "dead", 1
        _add(loads[at], IMPOSSIBLE, time, is_unsure=len(blamed) > 1)


def _evidence_of(kw: float, step: Step, draw: Draw, usual: UsualRest) -> float:
    """That the rest moved by so much, and not by chance."""
    if abs(step.miss - kw) >= abs(kw) / 2:
        return -np.inf
    fits = density(usual.changes, usual.span, step.miss - kw, step.wavering, _blur(draw))
    return math.log(fits / density(usual.changes, usual.span, step.miss, step.wavering))


def _shortfall(step: Step, floor: float, usual: UsualRest) -> float:
    """The kW by which the rest has just fallen under the least that it ever is; 0 if it has not clearly."""
    margin = FLOOR_MARGIN * usual.span
    fall = min(floor, step.before) - step.after
    is_clear = fall - np.nan_to_num(step.wavering) / 2 - step.drift > margin
    return fall if is_clear and step.before > floor - 2 * margin else 0


def _blur(draw: Draw) -> float:
    return TOLERANCE * abs(draw.kw or 0) + ((draw.high or 0) - (draw.low or 0)) / 4


def _best(evidence: dict[int, float]) -> list[int]:
    return [at for at, own in evidence.items() if own >= max(evidence.values()) - TIE]


def _add(load: _Load, evidence: float, time: float, *, is_unsure: bool) -> None:
    load.evidence = min(max(load.evidence + evidence, 0), MOST_EVIDENCE)
    load.is_unsure = is_unsure and (load.is_unsure or not load.is_raised)
    load.is_raised = load.evidence >= (CLEAR_AT if load.is_raised else RAISE_AT)
    load.since = (load.since or time) if load.evidence >= CLEAR_AT else None


def _fault(load: _Load, latest: Draw) -> Fault:
    """As a share of the latest draw, which may already have moved toward a loss."""
    if load.is_unsure:
        return Fault(None)
    if load.kind == "stuck":
        return Fault(is_stuck=True)
    return Fault((1 - load.lost) * (load.draw.kw or 0) / latest.kw if latest.kw else 1)


def _has_learned(load: _Load, learned: Draw) -> bool:
    return abs((learned.kw or 0) / (load.draw.kw or 1) - (1 - load.lost)) < load.lost / 2


def _withhold(load: _Load, time: float) -> WithheldSpan | None:
    """The state of a faulty load says nothing about the meter, so no model learns from it."""
    if load.since is None or not load.is_raised:
        load.withheld_to = None
        return None
    end = min(time + _PIECE, load.since + WITHHOLD_LOSS if load.kind == "less" else np.inf)
    if load.withheld_to is not None and (time < load.withheld_to or end <= load.withheld_to):
        return None
    load.withheld_to = end
    return WithheldSpan(load.since - SETTLE, end, load.draw.sensors, LOAD_FAULT)


def _sentence(load: _Load, label: str) -> str:
    kw = load.draw.kw or 0
    verb, usual = "drawing" if kw > 0 else "generating", kw_text(abs(kw))
    if load.kind == "dead":
        return f"{label}: switched on but {verb} nothing, instead of {usual}."
    if load.kind == "stuck":
        return f"{label}: switched off but still {verb} {usual}."
    return f"{label}: {verb} about {kw_text(abs(kw) * (1 - load.lost))}, instead of {usual}."
