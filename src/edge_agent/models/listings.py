"""A model's card, as `train` and `show` print it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape

from edge_agent.core.times import format_time
from edge_agent.learn.card import Card, Score


@dataclass(frozen=True)
class Listing:
    """A titled table, for the terminal or a report."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    notes: Sequence[str] = field(default=())

    def to_html(self) -> str:
        def line(cells: Sequence[object], tag: str) -> str:
            texts = ("" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
            return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"

        lines = [line(self.header, "th"), *(line(row, "td") for row in self.rows)]
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<h4>{escape(self.title)}</h4><table>{''.join(lines)}</table>{notes}"


def card_listings(card: Card, model_id: str) -> list[Listing]:
    facts: list[tuple[str, object]] = [
        ("Kind", card.kind),
        ("Predicts", ", ".join(card.targets)),
        ("Horizons", ", ".join(map(_ahead, card.horizons))),
        ("Reads", ", ".join(card.inputs)),
        ("Time zone", card.zone),
    ]
    if card.trained_from is not None and card.trained_to is not None:
        period = f"{format_time(card.trained_from, card.zone)} to {format_time(card.trained_to, card.zone)}"
        facts.append(("Trained on", f"{card.rows:,} rows, {period}"))
    if card.flags:
        facts.append(("Flags", ", ".join(card.flags)))
    listings = [Listing(f"Model {model_id}", ("", ""), [fact for fact in facts if fact[1]], card.notes)]
    return [*listings, _scores(card.scores)] if card.scores else listings


def _scores(scores: tuple[Score, ...]) -> Listing:
    baselines = list(dict.fromkeys(name for score in scores for name in score.baselines))
    header = ("Target", "Horizon", "Days", "Accuracy", "Measure", "Model", *(name.capitalize() for name in baselines))
    rows = [
        (s.target, _ahead(s.horizon_min), s.days, s.accuracy, s.metric, s.loss, *map(s.baselines.get, baselines))
        for s in scores
    ]
    losing = [f"{score.target} {_ahead(score.horizon_min)}" for score in scores if not score.beats_baselines]
    verdict = "The model's loss is below the baselines'. `edge-agent evaluate` is a stricter test."
    if losing:
        verdict = f"The model does not beat the baselines for {', '.join(losing)}. Don't rely on it there."
    return Listing("Scores on later days, held out of a trial training (lower loss is better)", header, rows, [verdict])


def _ahead(minutes: int) -> str:
    return f"{minutes} min" if minutes else "now"
