"""An energy model's scores on later days, told in chapters."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from edge_agent.analysis.intervals import IntervalScores, OneDay
from edge_agent.analysis.metrics import Rates, Scores
from edge_agent.analysis.report.chapter import BLUE, GREY, INK, WIDTH, Chapter, ahead, fixed, percent, short
from edge_agent.models.base import Listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RATES = ("rows", "TP rate", "FP rate", "precision")
_MAX_PANELS = 4
_MAX_BARS = 12


def chapters(scores: list[IntervalScores], day: OneDay, names: list[str], lead: Sequence[str]) -> list[Chapter]:
    drawn, strips = scores[:_MAX_PANELS], _day(day)
    by_interval = [
        ("" if index else ahead(each.horizon_min), names[index], *rate_cells(rates))
        for each in scores
        for index, rates in enumerate(each.intervals)
    ]
    calibration = ["On the diagonal, the top probability comes true as often as it says. A larger dot has more rows."]
    return [
        Chapter(_later_days(scores, lead)),
        Chapter(strips, only="terminal"),
        Chapter(Listing(strips.title, (), ()), [partial(_draw_day, day, names)], only="page"),
        Chapter(Listing("Calibration", (), (), calibration), [partial(_draw_calibration, drawn)], only="page"),
        Chapter(
            Listing("By interval", ("horizon", "interval", *RATES), by_interval), [partial(_draw_confusion, drawn)]
        ),
        Chapter(_failures(scores), [partial(_draw_failures, drawn)]),
    ]


def rate_cells(rates: Rates) -> tuple[str, ...]:
    return f"{rates.rows:,}", percent(rates.tp_rate), percent(rates.fp_rate), percent(rates.precision)


def _later_days(scores: list[IntervalScores], lead: Sequence[str]) -> Listing:
    def cells(found: Scores) -> tuple[str, ...]:
        return percent(found.accuracy), fixed(found.log_loss), fixed(found.brier), percent(found.calibration_error)

    rows = []
    for each in scores:
        rows.append((ahead(each.horizon_min), "model", *cells(each.model)))
        rows += [("", name, *cells(found)) for name, found in each.baselines.items()]
    header = ("horizon", "", "accuracy", "log loss", "Brier", "calibration error")
    return Listing("Scores on later days", header, rows, [*map(_verdict, scores), *lead])


def _verdict(scores: IntervalScores) -> str:
    lead = f"{ahead(scores.horizon_min).capitalize()}: the model"
    best = min(scores.baselines, key=lambda name: scores.baselines[name].log_loss)
    best = "the commonest interval" if best == "commonest" else best
    if not scores.beats_baselines:
        return f"{lead} does NOT beat {best} on log loss."
    if scores.log_loss_gain is None:
        return f"{lead} beats {best} on log loss, on too few test days to rule out chance."
    low, high = scores.log_loss_gain
    if low <= 0:
        return f"{lead} leads {best} on log loss, but that may be chance (95% range {low:.2f} to {high:.2f})."
    return f"{lead} beats {best} on log loss by {low:.2f} to {high:.2f} (95% range)."


def _day(day: OneDay) -> Listing:
    """Half an hour to a character: enough to see where the mistakes fall."""

    def strip(intervals: Sequence[int | None]) -> str:
        by_slot = {int(2 * hour): each for hour, each in zip(day.hours[::-1], intervals[::-1], strict=True)}
        marks = "".join("·" if (each := by_slot.get(slot)) is None else f"{each:x}" for slot in range(48))
        return " ".join(marks[start : start + 12] for start in range(0, 48, 12))

    rows = [("real", strip(day.real))]
    rows += [(f"model, {ahead(horizon)}", strip(found)) for horizon, found in day.predicted.items()]
    hours = "".join(f"{hour:02}:00".ljust(13) for hour in range(0, 24, 6))
    return Listing(f"Real and predicted intervals on {day.date}", ("", hours.rstrip()), rows)


def _rises(scores: list[IntervalScores]) -> dict[str, list[float]]:
    """What each sensor's failure adds to the log loss at each horizon, worst first."""
    sensors = scores[0].log_loss_without
    rises = {name: [each.log_loss_without[name] - each.model.log_loss for each in scores] for name in sensors}
    return dict(sorted(rises.items(), key=lambda pair: -max(pair[1])))


def _failures(scores: list[IntervalScores]) -> Listing:
    rows = [(name, *(fixed(rise, "+z.3f") for rise in rises)) for name, rises in _rises(scores).items()]
    notes = ["The rise in log loss with the sensor missing throughout the test days."]
    return Listing("If a sensor fails", ("dead sensor", *(ahead(each.horizon_min) for each in scores)), rows, notes)


def _draw_day(day: OneDay, names: list[str], figure: "Figure") -> None:
    drawn = list(day.predicted.items())[:_MAX_PANELS]
    figure.set_size_inches(WIDTH, 0.5 + len(drawn) * (0.7 + 0.2 * len(names)))
    panels = figure.subplots(len(drawn), sharex=True, squeeze=False)[:, 0]
    for axes, (horizon, predicted) in zip(panels, drawn, strict=True):
        axes.step(day.hours, np.array(day.real, float), where="post", color="#c9d0d7", linewidth=5, label="real")
        axes.step(day.hours, np.array(predicted, float), where="post", color=BLUE, label="predicted")
        axes.set_yticks(range(len(names)), names)
        axes.set_xticks(range(0, 25, 3), [f"{hour:02}:00" for hour in range(0, 25, 3)])
        axes.set(title=ahead(horizon), xlim=(0, 24), ylim=(-0.4, len(names) - 0.6))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", ncols=2)


def _draw_calibration(scores: list[IntervalScores], figure: "Figure") -> None:
    for axes, each in zip(figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        rows, stated, observed = np.array([(b.rows, b.stated, b.observed) for b in each.calibration]).T
        axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.8)
        axes.scatter(stated, observed, s=8 + 300 * rows / each.rows, color=BLUE, alpha=0.8, clip_on=False)
        axes.set(title=ahead(each.horizon_min), xlabel="stated", ylabel="came true")
        axes.set(xlim=(0, 1.03), ylim=(0, 1.03), aspect=1)


def _draw_confusion(scores: list[IntervalScores], figure: "Figure") -> None:
    for axes, each in zip(figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        counts = np.array(each.confusion)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        for (real, predicted), share in np.ndenumerate(shares):
            colour, size = "white" if share > 0.55 else INK, min(8, 36 / len(counts))
            axes.text(predicted, real, f"{counts[real, predicted]:,}", ha="center", va="center", c=colour, size=size)
        axes.set(title=ahead(each.horizon_min), xlabel="predicted interval", ylabel="real interval")
        axes.set(xticks=range(len(counts)), yticks=range(len(counts)))


def _draw_failures(scores: list[IntervalScores], figure: "Figure") -> None:
    rises = _rises(scores)
    sensors = list(rises)[:_MAX_BARS][::-1]
    figure.set_size_inches(WIDTH, 0.9 + 0.22 * len(sensors))
    panels = figure.subplots(1, len(scores), sharex=True, sharey=True, squeeze=False)[0]
    for index, (axes, each) in enumerate(zip(panels, scores, strict=True)):
        axes.barh(range(len(sensors)), [rises[name][index] for name in sensors])
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_yticks(range(len(sensors)), [short(name) for name in sensors])
        axes.set(title=ahead(each.horizon_min), xlabel="rise in log loss")
