"""Learning each load's draw from the steps that it makes in the meter.

Levels would mislead, because lamps and heating run at the same hours. They seldom switch in the same minute.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from edge_agent.core.times import DAY, HOUR, MINUTE, slots_of_day
from edge_agent.learn.electrical import is_electrical
from edge_agent.learn.sampling import evenly
from edge_agent.learn.sensors import MAX_SENSORS
from edge_agent.learn.validation import correlation
from edge_agent.models.load.alignment import alignments, fresh_rows, misfit
from edge_agent.models.load.draw import Draw
from edge_agent.models.load.generators import find_generators
from edge_agent.models.load.robust import range_of, regress
from edge_agent.models.load.switches import FEWEST_SWITCHINGS, JUMP, find_switches, together
from edge_agent.table import Floats, Ints, Mask, Table

SURE = 3.5
"""Standard errors from 0 at which a load draws something."""
TRIFLE = 0.002
"""A draw under this share of the meter's range is nothing."""
VAGUE = 0.05
"""A draw that may be 0 is unknown if its range is wider than this share of the meter's, to either side."""
CHANGE = 0.12
CHANGE_LASTS = 2 * DAY
"""A draw that differs by that share for this long is the new draw."""
STOPPED = 0.15
"""A change to less than this share of the draw is a failure."""
_SETTLING = 5 * MINUTE
_MOST_ROWS = 20_000
_FEWEST_QUIET = 200
_WAVES = 3
_OFTEN = 100
"""So many small moves, as a vent makes, can show that a level draws nothing. They are too weak to give a size."""
_HOURLY_DOUBT = 2
"""The misses understate what repeats daily, since the draws have taken up part of it."""
_IN_STEP = 0.9


class _Estimate(NamedTuple):
    kw: float
    error: float
    switchings: int
    moves: int


def learn_draws(
    table: Table, meter: str, declared: Mapping[str, float | None] | None = None, without: Collection[str | None] = ()
) -> dict[str, Draw]:
    """A draw for each switch, level and generator's meter. `declared` is as `settings.full_levels` gives it."""
    table.require([meter])
    declared = declared or {}
    names = [name for name in table.columns if name != meter and (name in declared or name not in without)]
    fulls = find_switches(table.select(names), declared)
    rows = fresh_rows(table, meter)
    if len(rows) < 3:
        return {name: Draw(sensors=(name,), full=full) for name, full in fulls.items()}
    span, longest = range_of(table.columns[meter][rows]), max(4 * table.step(), 2 * HOUR)
    ways = [(way, fulls | find_generators(way, meter, fulls, without, span)) for way in alignments(table, meter, rows)]
    table, fulls = min(ways, key=lambda each: misfit(each[0], each[1], meter, span)) if len(ways) > 1 else ways[0]
    if not fulls:
        return {}
    others = table.select(dict.fromkeys([*names, *fulls]))
    groups = together(others, fulls)

    def levels(rows: slice | Ints = slice(None)) -> Iterator[Floats]:
        """One load at a time, since all of them over some years would fill a small machine."""
        return (others.columns[group[0]][rows].clip(min=0) / fulls[group[0]] for group in groups)

    rows = np.flatnonzero(_settled(table.times, levels(), table.columns[meter], span))
    near, steps = np.diff(table.times[rows]) <= longest, np.diff(table.columns[meter][rows])

    def moves_at(at: Ints) -> Floats:
        return np.nan_to_num(np.subtract([*levels(rows[at + 1])], [*levels(rows[at])]))

    largest = reduce(np.fmax, (np.abs(np.diff(level)) for level in levels(rows)), np.zeros(len(steps)))
    moved, quiet = np.flatnonzero(near & (largest >= JUMP / 5)), near & (largest < JUMP)
    context = others.select(name for name in others.columns if name not in fulls)
    steps = steps[moved] - _background(context, rows, steps, moves_at, near, quiet, moved, span)
    moves, times = moves_at(moved), table.times[rows[1:][moved]]
    hours = slots_of_day(times, table.zone, HOUR) if quiet.sum() < _FEWEST_QUIET else None

    estimates = _estimates(moves, steps, span, hours)
    misses = steps - np.array([each.kw for each in estimates]) @ moves
    found = (_last_change(times, own, each.kw, misses, span) for own, each in zip(moves, estimates, strict=True))
    changes = {index: time for index, time in enumerate(found) if time is not None}
    if changed := list(changes):
        earlier = np.array([moves[index] * (times < changes[index]) for index in changed])
        moves[changed] -= earlier
        estimates = _estimates(np.vstack([moves, earlier]), steps, span, hours)
    before = dict(zip(changed, estimates[len(groups) :], strict=True))

    draws = []
    for index, group in enumerate(groups):
        now, then = estimates[index], before.get(index)
        draw = _draw(group, fulls[group[0]], now, span)
        if then and (former := _draw(group, draw.full, then, span)).kw is not None:
            if former.is_sure and abs(now.kw) < STOPPED * abs(former.kw):
                draw = former.model_copy(update={"stopped_at": changes[index]})
            elif draw.kw is not None:
                draw = draw.model_copy(update={"changed_at": changes[index], "kw_before": former.kw})
        draws.append(draw)
    return {draw.name: draw for draw in draws}


def _estimates(moves: Floats, steps: Floats, span: float, hours: Ints | None) -> list[_Estimate]:
    """Give `hours` if the background is rough. What it misses at one hour comes back daily, and doesn't average out."""
    jumps = np.abs(moves) >= JUMP
    kws, errors = regress(moves, steps, jumps, span)
    if hours is not None and len(steps):
        misses = steps - kws @ moves
        usual = np.array([np.median(misses[hours == hour]) for hour in hours])
        pulls = (moves * usual) @ (hours[:, None] == np.arange(24))
        errors = np.hypot(errors, _HOURLY_DOUBT * np.linalg.norm(pulls, axis=1) / (moves**2).sum(axis=1).clip(min=1))
    counts = np.maximum(jumps.sum(axis=1), (moves**2).sum(axis=1).astype(int))
    moved = (np.abs(moves) >= JUMP / 5).sum(axis=1)
    return list(map(_Estimate, kws.tolist(), errors.tolist(), counts.tolist(), moved.tolist()))


def _draw(sensors: tuple[str, ...], full: float, estimate: _Estimate, span: float) -> Draw:
    kw, error, count, moves = estimate
    is_idle = count < FEWEST_SWITCHINGS and moves >= _OFTEN and abs(kw) <= 2 * error
    # As Student's t does, for an error that is itself estimated from few steps.
    error *= 1 + 4 / (moves if is_idle else max(count, 1))
    is_something = abs(kw) > max(SURE * error, TRIFLE * span)
    if (count < FEWEST_SWITCHINGS and not is_idle) or (not is_something and 2 * error > VAGUE * span):
        return Draw(sensors=sensors, full=full, switchings=count)
    kw, low, high = (float(f"{each:.4g}") for each in (kw, kw - 2 * error, kw + 2 * error))
    if not is_something:
        kw, low, high = 0, min(low, 0), max(high, 0)
    return Draw(sensors=sensors, kw=kw, low=low, high=high, full=full, switchings=count)


def _settled(times: Floats, levels: Iterable[Floats], demand: Floats, span: float) -> Mask:
    """Without the rows around a switching in which that load's step is often still under way.

    That is so where a state arrives late, a lamp warms up, or the meter gives a mean.
    """
    settled = np.ones(len(demand), bool)
    step = np.median(np.diff(times))
    reach = int(np.clip(_SETTLING / step, 1, 5))
    shifts = np.arange(-reach - 1, reach + 1)[:, None]
    for level in levels:
        moves = np.diff(level, prepend=np.nan)
        jumps = np.flatnonzero(np.abs(moves) >= JUMP)
        gaps = np.diff(jumps, prepend=0, append=len(moves) - 1)
        alone = jumps[(gaps[:-1] > reach + 1) & (gaps[1:] > reach)]
        if len(alone) < 2:
            continue
        courses = (demand[alone + shifts] - demand[alone + shifts[0]]) / moves[alone]
        size = np.median(courses[-1])
        if abs(size) < TRIFLE * span:
            continue
        # How much of the step has come before the switching, and how much is still to come after it.
        shares = (np.where(shifts < 0, courses, courses[-1] - courses) / size).clip(-1, 1)
        is_often = shares.mean(axis=1) > np.maximum(0.1, 2 * shares.std(axis=1) / len(alone) ** 0.5)
        if reach == 1 and step > 15 * MINUTE:
            is_often &= shares.mean(axis=1) > 0.25  # Over hours, a little is the cooling that follows the lamps.
        settled[(jumps + shifts[is_often]).clip(0, len(moves) - 1)] = False
    return settled


def _background(
    context: Table,
    rows: Ints,
    steps: Floats,
    moves_at: Callable[[Ints], Floats],
    near: Mask,
    quiet: Mask,
    moved: Ints,
    span: float,
) -> Floats:
    """The part of each step at `moved` that the hour and the other sensors explain.

    It is learned where nothing switches, so that neither a timer nor a light sensor takes the credit for the lamps.
    With hourly rows something nearly always does. Then all rows teach it, and the hour is a curve too smooth to switch.
    """
    is_busy = quiet.sum() < _FEWEST_QUIET
    taught = np.flatnonzero(near if is_busy else quiet)
    taught = taught[evenly(len(taught), _MOST_ROWS)]
    moves = moves_at(taught)
    names = [name for name in context.columns if not is_electrical(name, context.units.get(name))][:MAX_SENSORS]
    if len(taught) < 6 * (len(names) + len(moves) + 2 * _WAVES) and is_busy:
        return np.zeros(len(moved))
    at, count = np.concatenate([taught, moved]), len(taught)
    changes = [np.nan_to_num(own[rows[at + 1]] - own[rows[at]]) for own in map(context.column, names)]
    # What moves in step with a level, as the sun does with PV, would take that level's credit.
    moving = [own for own in moves if own.any()]
    changes = [own for own in changes if all(abs(correlation(own[:count], each)) < _IN_STEP for each in moving)]
    changes = [own.clip(*np.quantile(own[:count], [0.01, 0.99])) for own in changes]
    hours = slots_of_day(context.times[rows[at + 1]], context.zone, HOUR)
    waves = (wave(turns * hours * np.pi / 12) for turns in range(1, _WAVES + 1) for wave in (np.sin, np.cos))
    clock = waves if is_busy else (hours == hour for hour in range(24))
    # The loads keep their own part of the steps that teach it.
    design = np.array([*changes, *clock, *(np.pad(own, (0, len(moved))) for own in moving)], float)
    sizes = np.sqrt((design[:, :count] ** 2).mean(axis=1))
    learned, asked = np.hsplit(design[sizes > 0] / sizes[sizes > 0, None], [count])
    slopes, _ = regress(learned, steps[taught], np.zeros(learned.shape, bool), span, rounds=30 if is_busy else 6)
    return np.asarray(slopes @ asked)


def _last_change(times: Floats, moves: Floats, kw: float, misses: Floats, span: float) -> float | None:
    """From when one load's steps have had the size that they have now, if they had another before."""
    own = np.abs(moves) >= 0.5
    times, sizes = times[own], kw + misses[own] / moves[own]
    change = None
    while len(sizes) >= 2 * FEWEST_SWITCHINGS:
        # A running sum of the sides of the median turns where the size changes.
        middle, least = np.median(sizes), TRIFLE * span
        scatter = max(float(np.median(np.abs(np.diff(sizes)))), least)
        sides = ((sizes - middle) / (3 * scatter)).clip(-1, 1)
        cuts = np.arange(FEWEST_SWITCHINGS, len(sizes) - FEWEST_SWITCHINGS + 1)
        turns = np.abs((sides - sides.mean()).cumsum()[cuts - 1]) / np.sqrt(cuts * (1 - cuts / len(sizes)))
        cut = int(cuts[turns.argmax()])
        before, after = np.median(sizes[:cut]), np.median(sizes[cut:])
        is_large = abs(after - before) > max(CHANGE * max(abs(before), abs(after)), 3 * scatter, 5 * least)
        if not is_large or turns.max() < 1.5 or times[-1] - times[cut] < CHANGE_LASTS:
            break
        change, times, sizes = float(times[cut]), times[cut:], sizes[cut:]
    return change
