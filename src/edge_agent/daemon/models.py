"""All of a site's models at work, and the hand-over of new ones from the learner to the tick."""

import zlib
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from edge_agent.advice.advisor import LOAD
from edge_agent.core.clock import Clock
from edge_agent.core.payloads import Alert, ModelHealth
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.daemon.background import Background
from edge_agent.daemon.keeper import Keeper
from edge_agent.daemon.model_health import health_of, stale_alert, stale_from
from edge_agent.daemon.plans import Planning
from edge_agent.daemon.predictor import Predictor
from edge_agent.daemon.recent import LastMinutes, sensors_of
from edge_agent.daemon.scoreboard import Scoreboard
from edge_agent.history.recorder import Recorder
from edge_agent.learn.card import Card
from edge_agent.models import kinds
from edge_agent.models.base import Model
from edge_agent.models.load.draw import Draws
from edge_agent.models.load.model import LoadModel
from edge_agent.models.predictions import Prediction
from edge_agent.past.readings import read_past
from edge_agent.site import Site
from edge_agent.table import Frame, Table
from edge_agent.training.schedule import TrainingSchedule
from edge_agent.training.site_models import SiteModels

if TYPE_CHECKING:
    from edge_agent.daemon.outlook import Outlook
    from edge_agent.models.outlook.what_if import Workings

CHECK_FIT_EVERY = 15 * MINUTE


class _Fit(NamedTuple):
    """The last check of whether the site is still what a model learned."""

    model: str = ""
    time: float = 0
    is_off: bool = False


class Models:
    def __init__(
        self,
        site: Site,
        site_models: SiteModels,
        recorder: Recorder,
        keeper: Keeper,
        planning: Planning,
        clock: Clock,
        *,
        in_child: bool,
    ) -> None:
        self.predictors: dict[str, Predictor] = {}
        self.stale: dict[str, float] = {}
        """The models that are long past their data, each with the time from which it has been, as of `predict`."""
        self._site = site
        self._site_models = site_models
        self._recorder = recorder
        self._clock = clock
        # Scores judge a given model, or else a recipe: they outlive the nightly swap.
        subjects = {name: model.id for name, model in site_models.given.items()} | {
            name: f"{zlib.crc32(recipe.model_dump_json(exclude_defaults=True).encode()):08x}"
            for name, recipe in site_models.self_trained.items()
        }
        period = site.site.period
        self._scoreboards = {
            name: keeper.scoreboard(name, subject, period) if name in site.models else Scoreboard(period)
            for name, subject in subjects.items()
        }
        self._arrivals: deque[tuple[str, Model, Table | None]] = deque()
        self._last_minutes = LastMinutes()
        self._clock_trusted = True
        self._fits = keeper.memory.keep("fits", dict[str, _Fit])
        self._schedule = TrainingSchedule(site, site_models.self_trained, self._adopt, in_child=in_child)
        self._background = Background("learner")
        self._outlooks: dict[str, Outlook] = {}
        for name in site.outlooks:
            from edge_agent.daemon import outlook

            self._outlooks[name] = outlook.Outlook(name, site, planning, self._draws_of)

    def start(self, *, clock_trusted: bool) -> None:
        """Load and warm everything, so that the first tick is as good as any other."""
        self._clock_trusted = clock_trusted
        for name, model in self._site_models.given.items():
            self._adopt(name, model)
        self._schedule.load_changed()

    def stop(self) -> None:
        self._schedule.stop()
        self._background.stop()
        for outlook in self._outlooks.values():
            outlook.stop()

    def predict(self, frame: Frame) -> dict[str, Sequence[Prediction]]:
        """The predictions of each model that has any."""
        while self._arrivals:
            name, model, past = self._arrivals.popleft()
            self.predictors[name] = Predictor(name, model, self._scoreboards[name], self._outlook_of(name, model))
            self.predictors[name].remember(past, self._last_minutes)
        for name, predictor in self.predictors.items():
            fit = self._fits.get(name, _Fit())
            predictor.is_off = fit.is_off and fit.model == predictor.model.id
        self.stale = self._stale_at(frame.time)
        return {name: made for name, predictor in self.predictors.items() if (made := predictor.predict(frame))}

    def curves(self) -> dict[str, Prediction]:
        """Of the models that read plans, as of the last call to `predict`."""
        return {name: outlook.answer for name, outlook in self._outlooks.items() if outlook.answer}

    def workings(self) -> "dict[str, Workings]":
        """Behind each of those curves."""
        return {name: each.workings for name, each in self._outlooks.items() if each.answer and each.workings}

    def after_publishing(self, frame: Frame) -> None:
        """Once a minute, have the learner look at the model store and the calendar."""
        if self._last_minutes.add(frame) and self._background.is_idle:
            self._background.submit(partial(self._learn, frame.time))

    def learn_now(self) -> None:
        """Do any training that is due, and wait for it."""
        self._background.submit(partial(self._learn, self._clock.time()))
        self.wait_for_learner()

    def wait_for_learner(self) -> None:
        self._background.wait()
        for outlook in self._outlooks.values():
            outlook.wait()

    def realign(self, *, clock_trusted: bool) -> None:
        """After a clock step, drop the past that is in memory, and fetch what lines up with the new time."""
        self._clock_trusted = clock_trusted
        self._last_minutes.clear()
        for predictor in self.predictors.values():
            predictor.remember(None)
        self._background.submit(self._warm_again)

    def revise(self, sensor: str | None, wrong_from: float | None) -> None:
        """Fetch the past again, and drop the scores that were made on a sensor's wrong readings."""
        for predictor in self.predictors.values():
            if wrong_from is not None and sensor in sensors_of(predictor.model.card):
                predictor.scoreboard.forget_from(wrong_from)
        self._background.submit(self._warm_again)

    def health(self) -> dict[str, ModelHealth]:
        states, last = self._schedule.states, self._last_minutes[-1].values if self._last_minutes else {}
        return {
            name: health_of(
                own.kind, states.get(name), self.predictors.get(name), last, clock_trusted=self._clock_trusted
            )
            for name, own in self._site.models.items()
        }

    def stale_alert(self) -> Alert:
        return stale_alert(self.stale, dict(self._cards()), self._site.zone, clock_trusted=self._clock_trusted)

    def _stale_at(self, now: float) -> dict[str, float]:
        times = {name: stale_from(card, self._schedule.states.get(name)) for name, card in self._cards()}
        return {name: time for name, time in times.items() if time and time <= now and self._clock_trusted}

    def _cards(self) -> list[tuple[str, Card]]:
        return [(name, self.predictors[name].model.card) for name in self._site.models if name in self.predictors]

    def _learn(self, now: float) -> None:
        self._schedule.load_changed()
        if not self._clock_trusted:
            return
        if self._schedule.states or self._due_for_a_check(now):
            self._recorder.flush()
        self._schedule.train_due(now)
        for name, model in self._due_for_a_check(now).items():
            self._check_fit(name, model, now)
            if kinds.of(model).is_seldom_measured and now % HOUR < CHECK_FIT_EVERY:
                self._adopt(name, model)  # A weighing may have been imported.

    def _due_for_a_check(self, now: float) -> dict[str, Model]:
        checked = {name for name, fit in self._fits.items() if fit.time // CHECK_FIT_EVERY == now // CHECK_FIT_EVERY}
        return {name: model for name, model in self._in_use().items() if name not in checked}

    def _check_fit(self, name: str, model: Model, now: float) -> None:
        """From the stored day, so that a new model is judged by its own answers."""
        is_off = False
        if kinds.of(model).predicts_demand:
            past = read_past(self._site, sensors_of(model.card), now - DAY - model.card.lookback, now + 1)
            is_off = model.is_off(past) if past else False
        self._fits[name] = _Fit(model.id, now, is_off)

    def _in_use(self) -> dict[str, Model]:
        own = {name: training.model for name, training in self._schedule.states.items() if training.model}
        return self._site_models.given | own

    def _outlook_of(self, name: str, model: Model) -> "Outlook | None":
        """The stored model may still be of the kind that the site file had before."""
        return self._outlooks.get(name) if kinds.of(model).reads_plans else None

    def _draws_of(self, meter: str) -> Draws | None:
        model = self._in_use().get(LOAD)
        return model.draws if isinstance(model, LoadModel) and meter in model.card.targets else None

    def _warm_again(self) -> None:
        self._recorder.flush()  # Readings may just have been dated anew.
        for name, model in self._in_use().items():
            self._adopt(name, model)

    def _adopt(self, name: str, model: Model) -> None:
        now, card = self._clock.time(), model.card
        past = read_past(self._site, sensors_of(card), now - card.lookback, now + 1) if self._clock_trusted else None
        if past and self._fits.get(name, _Fit()).model != model.id:
            self._check_fit(name, model, now)
        if past is not None and (outlook := self._outlook_of(name, model)):
            outlook.warm(model, past, now)
        self._arrivals.append((name, model, past))
