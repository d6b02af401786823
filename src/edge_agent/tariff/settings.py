"""The site file's [tariff]."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from edge_agent.core.errors import UserError
from edge_agent.core.settings import Duration, Section, validate
from edge_agent.core.times import DAY, HOUR, MINUTE

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_HOURS = re.compile(r"\s*(\d{1,2})(?::([0-5]\d))?\s*[-–]\s*(\d{1,2})(?::([0-5]\d))?\s*")


def parse_hours(text: str) -> tuple[int, int]:
    """The start and end of a span such as "22:00-06:00", in seconds since midnight."""
    if match := _HOURS.fullmatch(text):
        start, end = (int(match[at]) * HOUR + int(match[at + 1] or 0) * MINUTE for at in (1, 3))
        if start < DAY and end <= DAY and start != end:
            return start, end
    raise UserError(f'{text!r} is not a span of hours. Write it like "08:00-22:00" or "22:00-06:00".')


def _valid_hours(text: str) -> str:
    parse_hours(text)
    return text


def _weekday(name: object) -> str:
    if (short := str(name).strip().lower()[:3]) not in WEEKDAYS:
        raise UserError(f"{name!r} is not a day of the week. Choose from: {', '.join(WEEKDAYS)}.")
    return short


def _divides_an_hour(window: float) -> float:
    if window < MINUTE or window % MINUTE or HOUR % window:
        raise UserError('A billing block is a whole number of minutes that divides an hour, such as "15m" or "30m".')
    return window


def _price(value: object) -> float | str:
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    if isinstance(value, str) and value.strip()[:1].isalpha():
        return value
    raise UserError(f"{value!r} is not a price. Write a number like 0.21, without quotes, or the name of a plan.")


Price = Annotated[float | str, PlainValidator(_price, json_schema_input_type=float | str)]
_MONEY = {"price", "export_price", "demand_charge", "currency"}


class Recurring(Section):
    """A recurring time, on the site's wall clock."""

    hours: Annotated[str, AfterValidator(_valid_hours)] = "00:00-24:00"
    """From which time of day until which. It may pass midnight: "22:00-06:00"."""
    days: tuple[Annotated[str, BeforeValidator(_weekday)], ...] = Field(WEEKDAYS, min_length=1)
    """Days of the week. Hours after midnight belong to the new day."""
    months: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field(tuple(range(1, 13)), min_length=1)
    """Months, from 1 to 12."""


class Period(Recurring):
    """A time with its own limit or price. Write each as `[[tariff.periods]]`. If several periods fit, each key comes
    from the first one that has it."""

    limit: Annotated[float, Field(gt=0)] | Literal[False] | None = None
    """The limit in kW, or false where demand is not billed. It applies to the blocks that start in the period."""
    price: Price | None = None
    """The price of a kWh, or the name of a plan."""
    export_price: Price | None = None
    """What an exported kWh earns, or the name of a plan."""

    @model_validator(mode="after")
    def _sets_something(self) -> Self:
        if self.limit is None and self.price is None and self.export_price is None:
            raise UserError("Give the period a `limit`, a `price` or an `export_price`.")
        return self


class Schedule(Recurring):
    """A load that runs by the clock, such as lamps. Write each as `[[tariff.schedules]]`."""

    kw: float = Field(gt=0)
    """About what it draws."""


class TariffSettings(Section):
    """How the site is billed: prices by the kWh, and the mean demand over each clock-aligned block."""

    meter: str
    """The sensor with the billed power, in kW."""
    counter: str | None = None
    """The sensor that counts the meter's kWh. By default it comes from the meter's profile, `counter` or `energy`."""
    window: Annotated[Duration, AfterValidator(_divides_an_hour)] = 15 * MINUTE
    """The length of a billing block. It must divide an hour."""
    limit: float | None = Field(None, gt=0)
    """The limit in kW, wherever no period applies."""
    periods: tuple[Period, ...] = Field((), max_length=100)
    """Limits and prices by time of day, day of the week and season."""
    schedules: tuple[Schedule, ...] = Field((), max_length=100)
    """Loads that are known in advance."""
    shedding: str | None = None
    """A sensor that is not 0 while load is being shed. Those blocks are learned as peaks."""
    price: Price | None = None
    """The price of a kWh wherever no period gives one: a number, which may be negative, or the name of a plan."""
    export_price: Price = 0.0
    """What an exported kWh earns wherever no period says: a number, or the name of a plan."""
    demand_charge: float | None = Field(None, ge=0)
    """The price of each kW of the month's peak."""
    currency: str = Field("", max_length=10)
    """The unit of all the prices, such as "EUR"."""

    @model_validator(mode="after")
    def _bills_something(self) -> Self:
        if not self.has_limit and not self.has_prices:
            raise UserError("Give the limit in kW as `limit`, a `price` per kWh, or either in [[tariff.periods]].")
        return self

    @property
    def has_limit(self) -> bool:
        return any(part.limit for part in self.parts)

    @property
    def most_allowed(self) -> float:
        """The highest limit in kW, or infinite if some hours may have none."""
        limits = [self.limit, *(each.limit for each in self.periods if each.limit is not None)]
        return max(limit or math.inf for limit in limits)

    @property
    def has_prices(self) -> bool:
        return self.demand_charge is not None or any(part.price is not None for part in self.parts)

    @property
    def price_plans(self) -> list[str]:
        """The plans that its prices name."""
        prices = (price for part in self.parts for price in (part.price, part.export_price))
        return list(dict.fromkeys(price for price in prices if isinstance(price, str)))

    @property
    def parts(self) -> "tuple[Self | Period, ...]":
        return (self, *self.periods)

    def without_prices(self) -> Self:
        """For a tariff with a limit: all that the peak model depends on, so that a new price doesn't retrain it."""
        periods = [each.model_dump(exclude=_MONEY) for each in self.periods if each.limit is not None]
        return self.model_validate(self.model_dump(exclude=_MONEY) | {"periods": periods})

    @property
    def terms(self) -> str:
        """The contract without the site's own sensors and schedules, as JSON. The history keeps each month's."""
        return self.model_dump_json(exclude={"meter", "counter", "shedding", "schedules"})

    @property
    def sensors(self) -> tuple[str, ...]:
        """All the sensors that it names."""
        return tuple(name for name in (self.meter, self.counter, self.shedding) if name)


def with_options(tariff: TariffSettings | None, meter: str, **options: object) -> TariffSettings | None:
    """With the keys that a command or a call gives, unless they are None. They may also make a tariff alone."""
    if not (given := {key: value for key, value in options.items() if value is not None}):
        return tariff
    own = tariff.model_dump(mode="json", exclude_unset=True) if tariff else {"meter": meter}
    return validate(TariffSettings, own | given)
