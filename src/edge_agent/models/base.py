"""What the commands and the daemon ask of a model, whatever its kind."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.errors import UserError, did_you_mean, path_of
from edge_agent.core.times import MINUTE, to_seconds
from edge_agent.features.inputs import Input
from edge_agent.learn.baselines import value_guesses
from edge_agent.learn.card import Card
from edge_agent.learn.recipe import Recipe
from edge_agent.models import file
from edge_agent.models.adaptation import Adaptation
from edge_agent.models.listings import Listing, card_listings
from edge_agent.models.predictions import Prediction, Readings
from edge_agent.models.readings import checked
from edge_agent.table import Floats, Ints, Table, Tabular

if TYPE_CHECKING:
    import pandas as pd

    from edge_agent.files.tables import Data

Arrays = Mapping[str, NDArray[Any]]
Time = datetime | float | str | None


class Columns(dict[str, NDArray[Any]], Tabular):
    """One horizon's answers: an array by name, with an entry for each row that was asked about."""

    def __init__(self, asked: Table, columns: Arrays) -> None:
        super().__init__(columns)
        self._asked = asked.select(())

    def to_pandas(self) -> "pd.DataFrame":
        return Table(self._asked.times, self, self._asked.zone).to_pandas()


class Horizons(dict[int, Columns], Tabular):
    def to_pandas(self) -> "pd.DataFrame":
        """As `edge-agent predict` prints it: a row for each time and horizon."""
        import pandas as pd

        stacked = pd.concat({horizon: own.to_pandas() for horizon, own in self.items()}, names=["horizon_min"])
        return stacked.reset_index("horizon_min").sort_index(kind="stable")


class Model(ABC):
    card: Card
    adaptation: Adaptation | None = None
    """For a kind whose bands follow their misses. Its own answers have the bands as trained."""

    @abstractmethod
    def answer_latest(self, recent: Table, *, clock_trusted: bool = True) -> Sequence[Prediction]:
        """`predict_latest`, for a table that needs no checking."""

    @abstractmethod
    def answer_table(self, table: Table) -> dict[int, dict[str, NDArray[Any]]]:
        """`predict_table`, for a table that needs no checking."""

    @abstractmethod
    def describe(self) -> list[Listing]:
        """What `edge-agent show` prints beyond the card."""

    @abstractmethod
    def dump(self) -> tuple[dict[str, Any], Arrays]:
        """Everything but the card, as JSON metadata and arrays."""

    @classmethod
    @abstractmethod
    def restore(cls, card: Card, metadata: Mapping[str, Any], arrays: Arrays) -> Self:
        """The inverse of `dump`. Raises ValueError or KeyError if the parts don't make a sound model."""

    @property
    def states(self) -> tuple[str, ...]:
        """What its posterior is over, if it has one."""
        return ()

    def bound_to(self, sensors: Collection[str], zone: str, recipe: Recipe | None = None) -> Self:
        """The model for a site or a file with these sensors and this clock. A trained model has its own."""
        return self

    def baselines(self, training: Table, test: Table, target: str, horizon: int) -> dict[str, Floats]:
        """The simple guesses at each test row that `edge-agent evaluate` sets beside a value with a band."""
        return value_guesses(training, test, self.card.inputs, target, horizon)

    def predict_latest(self, recent: "Data", *, clock_trusted: bool = True) -> Sequence[Prediction]:
        """One prediction per horizon, made at the table's last row. Earlier rows are the past."""
        if not len(table := self._table(recent)):
            raise UserError("The table has no rows, so there is no latest one to predict from.")
        made, trained_to = self.answer_latest(table, clock_trusted=clock_trusted), self.card.trained_to or 0
        if not (self.adaptation and clock_trusted and table.times[-1] > trained_to):
            return made
        table = table.between(trained_to - self.card.lookback - MINUTE)
        widths = self.adaptation.replay(self.answer_table(table), table, trained_to)
        return self.adaptation.widen(made, widths, table.times[-1])

    def predict_table(self, table: "Data") -> Horizons:
        """For each horizon, the columns that `edge-agent predict` prints, with an entry per row."""
        table = self._table(table)
        answers = self.answer_table(table)
        if self.adaptation:
            self.adaptation.replay(answers, table, self.card.trained_to or 0)
        return Horizons({horizon: Columns(table, own) for horizon, own in answers.items()})

    def predict_rows(self, table: Table, rows: Ints) -> dict[int, dict[str, NDArray[Any]]]:
        """`predict_table` at these ascending rows. A kind whose rows don't depend on each other can skip the rest."""
        answers = self.predict_table(table)
        return {horizon: {name: values[rows] for name, values in own.items()} for horizon, own in answers.items()}

    def predict_in_pieces(self, table: Table) -> Iterator[tuple[Floats, Mapping[int, dict[str, NDArray[Any]]]]]:
        """The times and answers of one stretch of rows after another, so that years of them need not be in memory."""
        yield table.times, self.predict_table(table)

    def _table(self, data: "Data") -> Table:
        """Stamps without a zone are on the clock that it was trained on. A `Table` may lack sensors on purpose."""
        from edge_agent.files.tables import as_table

        if isinstance(data, Table):
            return as_table(data)
        card = self.card
        table = as_table(data, None, card.sensors, assumed_timezone=card.trained_zone)
        if absent := [name for name in card.inputs if name not in table.columns]:
            if len(absent) == len(card.inputs) and not table.columns.keys() & card.targets:
                raise UserError(f"None of the model's inputs is a column. It reads {', '.join(card.inputs)}.")
            warnings.warn(f"These inputs are not columns, and count as missing: {', '.join(absent)}.", stacklevel=3)
        return table

    def _plain(self, readings: Readings, time: Time) -> tuple[Readings, float | None]:
        """What a program gave, checked and as plain numbers."""
        readings = checked(readings, self._known_names)
        if readings and self.card.inputs and self._known_names.isdisjoint(readings):
            name = str(next(iter(readings)))
            raise UserError(f"The model reads no sensor {name!r}. {did_you_mean(name, self.card.inputs)}")
        return readings, None if time is None else to_seconds(time, self.card.zone)

    @cached_property
    def _known_names(self) -> frozenset[str]:
        derived = (each.name for horizon in self.card.horizons for each in self.inputs_at(horizon))
        return frozenset((*self.card.sensors, *derived))

    def predict(self, readings: Readings, *, time: Time = None, horizon: int | None = None) -> Prediction:
        """Predict from one dict of readings, for the nearest horizon unless one is given.

        `missing` names the absent sensors, and the inputs that need a past. Without `time` the calendar is left out.
        """
        index = self.horizon_index(horizon)
        readings, time = self._plain(readings, time)
        sensors = self.card.sensors
        values = np.array([readings.get(name) for name in sensors], dtype=float)
        values[~np.isfinite(values)] = np.nan
        table = Table(np.array([time or 0.0]), dict(zip(sensors, values[:, None], strict=True)), self.card.zone)
        made = self.answer_latest(table, clock_trusted=time is not None)[index]
        past = (each for each in self.inputs_at(made.horizon_min) if each.sensor and each.seconds)
        lacked = (each.name for each in past if each.sensor not in made.missing)
        return replace(made, missing=[*made.missing, *dict.fromkeys(lacked)])

    def inputs_at(self, horizon: int) -> Sequence[Input]:
        """What a horizon reads, for a kind that has `Features`."""
        return ()

    @property
    def format_version(self) -> int:
        """The oldest version of the model file that can hold it."""
        return 1

    @property
    def is_fresh_start(self) -> bool:
        """Whether it follows a change so closely that live and held-out scores are still about the change itself."""
        return False

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release trained it, without something that training now adds."""
        return False

    def is_off(self, recent: Table) -> bool:
        """Whether the site is no longer what the model learned, judged on the table's last day."""
        return False

    def horizon_index(self, horizon: int | None) -> int:
        if horizon is not None and horizon not in self.card.horizons:
            raise UserError(f"The model has no horizon {horizon}. It has {list(self.card.horizons)}.")
        return 0 if horizon is None else self.card.horizons.index(horizon)

    @cached_property
    def id(self) -> str:
        """Eight hex digits that change with the model's contents."""
        return file.fingerprint(*self._contents())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, replacing an old one atomically."""
        file.write(path_of(path, "a model file"), *self._contents())

    def __reduce__(self) -> tuple[Any, ...]:
        """It pickles as what its file holds, without its caches."""
        return type(self).restore, (self.card, *self.dump())

    def __repr__(self) -> str:
        card = self.card
        return f"<{card.kind} model {self.id}: targets {list(card.targets)}, horizons {list(card.horizons)}>"

    def _repr_html_(self) -> str:
        return "".join(listing.to_html() for listing in card_listings(self.card, self.id))

    def _contents(self) -> tuple[dict[str, Any], Arrays]:
        metadata, arrays = self.dump()
        version = {"version": self.format_version} if self.format_version > 1 else {}
        return {**version, "card": self.card.model_dump(mode="json"), "model": metadata}, arrays
