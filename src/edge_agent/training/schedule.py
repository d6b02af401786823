"""Keeping the self-trained models up to date: when to train, and noticing a new file in the model store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from math import inf

import structlog

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR, utc_offset
from edge_agent.history.store import History
from edge_agent.learn.recipe import FIRST_TRAINING_AFTER, Recipe
from edge_agent.models import kinds
from edge_agent.models.base import Model
from edge_agent.site import Site
from edge_agent.training.child import ChildTrainer
from edge_agent.training.job import Job, JobResult, can_stay, run

log = structlog.get_logger()

NIGHTLY_AT = 2 * HOUR
OVERDUE_AFTER = 3 * DAY  # For a gateway that is off every night.
DAYS_NEEDED = FIRST_TRAINING_AFTER / DAY


@dataclass
class TrainingState:
    """How far one self-trained model is. The tick only reads this."""

    job: Job
    model: Model | None = None
    days_recorded: float = 0
    is_training: bool = False
    last: JobResult | None = None
    version: tuple[int, int] | None = None
    damage: str | None = None
    """Why the current file is unusable."""
    night: float | None = None
    tried_at: float = -inf
    retry_after: float = HOUR / 2

    @property
    def counted_on(self) -> list[str]:
        """The sensors whose days count. A target may be weighed only weekly, and then the first few others do."""
        recipe = self.job.recipe
        is_seldom = kinds.get(recipe.kind).is_seldom_measured
        return list(islice((recipe.inputs or self.job.sensors) if is_seldom else recipe.target, 20))


class TrainingSchedule:
    """Everything here waits for the disk or a child process, so it runs beside the tick, never in it."""

    def __init__(
        self, site: Site, recipes: Mapping[str, Recipe], adopt: Callable[[str, Model], None], *, in_child: bool
    ) -> None:
        """A replay has no tick to protect, so it saves the start of a child process for each training."""
        self.states = {name: TrainingState(job) for name, job in Job.for_each(site, recipes).items()}
        self._site = site
        self._adopt = adopt
        self._child = ChildTrainer()
        self._run: Callable[[Job], JobResult] = self._child.run if in_child else run

    def load_changed(self) -> None:
        """Take up every stored model that is new: at the start, after training, after a rollback."""
        for name, state in self.states.items():
            if (version := state.job.store.version()) in (None, state.version):
                continue
            state.version = version
            try:
                model, state.damage = state.job.store.load()
            except UserError as error:
                model, state.damage = None, str(error)
            if state.damage:
                log.error("stored model is unusable, and will be trained again", model=name, error=state.damage)
                state.last = None
            if model and state.job.recipe.is_served_by(model.card.recipe):  # The site file may have changed since.
                state.model = model
                self._adopt(name, model)

    def train_due(self, now: float) -> None:
        night = (now + utc_offset(now, self._site.zone) - NIGHTLY_AT) // DAY
        for name, state in self.states.items():
            job = replace(state.job, now=now)
            is_due = self._is_due(state, job, is_new_night=state.night not in (None, night))
            state.night = night
            if is_due:
                self._train(name, state, job)

    def stop(self) -> None:
        self._child.stop()

    def _is_due(self, state: TrainingState, job: Job, *, is_new_night: bool) -> bool:
        may_retry = is_new_night or abs(job.now - state.tried_at) >= state.retry_after
        if state.model is None:
            return may_retry and self._has_enough_data(state)
        is_overdue = abs(job.now - (state.model.card.trained_to or 0)) > OVERDUE_AFTER
        is_unfit = is_overdue or state.damage is not None or not can_stay(state.model, job)
        return is_new_night or (state.last is None and is_unfit)

    def _has_enough_data(self, state: TrainingState) -> bool:
        with History(self._site.site.state_dir) as history:
            state.days_recorded = max(history.recorded_days(name, DAYS_NEEDED) for name in state.counted_on)
        return state.days_recorded >= DAYS_NEEDED

    def _train(self, name: str, state: TrainingState, job: Job) -> None:
        state.tried_at, state.retry_after = job.now, min(2 * state.retry_after, DAY)
        state.is_training = True
        try:
            state.last = self._run(job)
            self.load_changed()
        finally:
            state.is_training = False
        report = log.error if state.last.result == "failed" else log.info
        report("training", model=name, **state.last._asdict())
