"""How each model is doing: its entry in `health`, and whether it is long past its data."""

from collections.abc import Mapping

from edge_agent.advice.latch import active, cannot_tell
from edge_agent.core.payloads import Alert, ModelHealth
from edge_agent.core.times import DAY, format_time
from edge_agent.daemon.predictor import Predictor
from edge_agent.learn.card import Card
from edge_agent.models import kinds
from edge_agent.publish.messages import horizon_name
from edge_agent.training.schedule import DAYS_NEEDED, TrainingState

SELF_TRAINED_FOR = 4 * DAY
GIVEN_FOR = 365 * DAY


def stale_from(card: Card, training: TrainingState | None) -> float | None:
    """When a model becomes stale. It follows from the model's data, so a restart can't clear it."""
    if card.trained_to is None:
        return None
    if training is None:
        return card.trained_to + GIVEN_FOR
    is_failing = training.last is not None and training.last.result == "failed"
    # Between two weighings there is nothing new to learn.
    is_excused = kinds.get(card.kind).is_seldom_measured and not is_failing
    return card.trained_to + (GIVEN_FOR if is_excused else SELF_TRAINED_FOR)


def stale_alert(stale: Mapping[str, float], cards: Mapping[str, Card], zone: str, *, clock_trusted: bool) -> Alert:
    """`stale` has the time from which each stale model has been so."""
    if not clock_trusted:
        return cannot_tell("The clock is untrusted.")
    if not stale:
        return {"state": "clear"} if cards else cannot_tell("No model runs yet.")
    ends = ", ".join(f"{name} since {format_time(cards[name].trained_to or 0, zone)[:10]}" for name in sorted(stale))
    return {**active(min(stale.values()), f"Nothing new has been learned: {ends}."), "models": sorted(stale)}


def health_of(
    kind: str,
    training: TrainingState | None,
    predictor: Predictor | None,
    last_readings: Mapping[str, float | None],
    *,
    clock_trusted: bool,
) -> ModelHealth:
    health: ModelHealth = {
        "kind": kind,
        "state": "learning",
        "detail": training.last.detail if training and training.last else None,
        "days_needed": None,
        "progress": None,
        "model": None,
        "trained_to": None,
        "scores": {},
    }
    if predictor:
        trained_to = predictor.model.card.trained_to
        health["state"] = "failed" if predictor.failure else "learning" if predictor.lacks else "predicting"
        health["detail"] = predictor.failure or predictor.lacks or health["detail"]
        health["model"] = predictor.model.id
        health["trained_to"] = format_time(trained_to) if trained_to else None
        health["scores"] = {horizon_name(ahead): score for ahead, score in predictor.scoreboard.scores.items()}
    elif training:
        recorded = min(training.days_recorded, DAYS_NEEDED)
        health["days_needed"] = round(DAYS_NEEDED - recorded, 2)
        health["progress"] = round(recorded / DAYS_NEEDED, 3)
        if training.is_training:
            health["state"] = "training"
        elif training.last and training.last.result == "failed":
            health["state"] = "failed"
        elif not training.last:
            health["detail"] = f"It needs {health['days_needed']:g} more days of data."
            if last_readings and all(last_readings.get(name) is None for name in training.counted_on):
                health["waits_for"] = silent = training.counted_on
                health["detail"] = f"It gets no new data: there is no sound reading from {', '.join(silent)}."
    if training and training.damage:
        stand_in = "The model before it is in use." if predictor else None
        health["detail"] = " ".join(filter(None, ["The stored model is unusable.", stand_in, health["detail"]]))
    if training and not clock_trusted and health["state"] != "failed":
        health["detail"] = "It doesn't train while the clock is untrusted."
    return health
