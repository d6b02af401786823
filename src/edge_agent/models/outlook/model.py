"""An outlook fits as it answers, so its model is what it fits to: the past, in quarter hours, and the loads' draws."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.times import DAY, HOUR, MINUTE, local_days, midnight
from edge_agent.learn.card import Card
from edge_agent.learn.context import NotEnoughData
from edge_agent.models.base import Arrays, Model
from edge_agent.models.estimates import Bands, stored
from edge_agent.models.listings import Listing
from edge_agent.models.load.draw import Draws, dump_draws, restore_draws
from edge_agent.models.outlook.curve import Curve
from edge_agent.models.outlook.forecast import forecast
from edge_agent.models.predictions import BandPrediction
from edge_agent.table import Floats, Table

STEP = 15 * MINUTE
BASELINE = "yesterday"


class OutlookModel(Model):
    """`curve` is its answer. `predict_latest` and `predict_table` have no plan, and read each midnight's curve."""

    def __init__(self, card: Card, past: Table, draws: Draws) -> None:
        self.card, self.past, self.draws = card, past, draws
        self._todays: Curve | None = None
        self._todays_key: tuple[float, bytes] | None = None

    def curve(
        self,
        recent: Table,
        plan: Table | None,
        start: float,
        end: float,
        step: float = STEP,
        *,
        past_plans: Table | None = None,
        draws: Draws | None = None,
    ) -> Curve:
        """As `forecast`, with the readings since the training in `recent`. `draws` replace the model's own."""
        history, draws = self._joined(recent), self.draws if draws is None else draws
        return forecast(history, self.card.targets[0], plan, start, end, step, past_plans=past_plans, draws=draws)

    def predictions(self, curve: Curve, recent: Table) -> list[BandPrediction]:
        """What a curve says of each horizon that it covers, from the table's last row."""
        (target,), history = self.card.targets, self._joined(recent.between(recent.times[-1] - DAY - HOUR))
        scale = float(np.nanmean(np.abs(self.past.columns[target]))) or 1
        silent = [target] if np.isnan(recent.column(target)[-1]) else []
        made = []
        for horizon in self.card.horizons:
            due = recent.times[-1:] + horizon * MINUTE
            value, low, high = _bands_at(curve, due)
            if np.isfinite(value).all():
                guess = history.at(target, due - DAY, HOUR).item()
                made.append(
                    BandPrediction(
                        horizon,
                        Bands(value, low, high).payload(self.card),
                        missing=silent + [name for name, mask in curve.missing.items() if mask[curve.times <= due][-1]],
                        baseline=BASELINE,
                        baseline_values={target: guess if np.isfinite(guess) else None},
                        scales={target: scale},
                    )
                )
        return made

    def answer_latest(self, recent: Table, *, clock_trusted: bool = True) -> list[BandPrediction]:
        """Without the clock, or without three days of readings before today, it is blind: any hour's demand."""
        if clock_trusted and (curve := self._of_the_day(recent, recent.times[-1])):
            return self.predictions(curve, recent)
        demand = self.past.columns[self.card.targets[0]]
        any_hour = Curve(recent.times[-1:], 2 * DAY, self.card.zone, demand[np.isfinite(demand), None])
        return [replace(each, blind=True) for each in self.predictions(any_hour, recent)]

    def answer_table(self, table: Table) -> dict[int, dict[str, NDArray[Any]]]:
        found = np.full((len(self.card.horizons), 3, len(table), 1), np.nan)
        days = local_days(table.times, self.card.zone)
        for rows in np.split(np.arange(len(table)), np.flatnonzero(np.diff(days)) + 1):
            if len(rows) and (curve := self._of_the_day(table, table.times[rows[0]])):
                for bands, horizon in zip(found, self.card.horizons, strict=True):
                    bands[:, rows] = _bands_at(curve, table.times[rows] + horizon * MINUTE)
        pairs = zip(self.card.horizons, found, strict=True)
        return {horizon: Bands(*bands).columns(self.card.targets) for horizon, bands in pairs}

    def _of_the_day(self, recent: Table, now: float) -> Curve | None:
        start = midnight(now, self.card.zone)
        key = start, recent.between(start - DAY, start).column(self.card.targets[0]).tobytes()
        if self._todays is None or key != self._todays_key:
            try:
                self._todays, self._todays_key = self.curve(recent, None, start, start + 2 * DAY + HOUR), key
            except NotEnoughData:
                return None
        return self._todays

    def _joined(self, recent: Table) -> Table:
        """Where both have readings the model's own count, as those are without the site's excluded spans."""
        parts = recent.between(end=self.past.times[0]), self.past, recent.between(self.past.times[-1] + STEP)
        names = {**recent.columns, **self.past.columns}
        columns = {name: np.concatenate([part.column(name) for part in parts]) for name in names}
        return Table(np.concatenate([part.times for part in parts]), columns, self.card.zone)

    def describe(self) -> list[Listing]:
        return [Listing("Loads", ("Load", "kW"), [(name, draw.kw) for name, draw in self.draws.items()])]

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        values = np.array([self.past.columns[name] for name in (*self.card.targets, *self.card.inputs)], np.float32)
        return {"draws": dump_draws(self.draws)}, {"times": self.past.times, "values": values}

    @classmethod
    def restore(cls, card: Card, metadata: Mapping[str, Any], arrays: Arrays) -> Self:
        times, values = stored(arrays, "times", None), arrays["values"].astype(float, casting="safe")
        names = (*card.targets, *card.inputs)
        if values.shape != (len(names), len(times)) or np.isinf(values).any() or (np.diff(times) <= 0).any():
            raise ValueError("its past has the wrong shape, or is out of order")
        past = Table(times, dict(zip(names, values, strict=True)), card.zone)
        return cls(card, past, restore_draws(metadata["draws"]))


def _bands_at(curve: Curve, times: Floats) -> Bands:
    steps = Table(curve.times, curve.columns())
    return Bands(*(steps.at(name, times, curve.step - 1e-3)[:, None] for name in ("expected", "q10", "q90")))


MODEL = OutlookModel
