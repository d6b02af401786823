"""Settings and readings that are allowed, but are more likely a mistake. `check` and `probe` point them out."""

from collections.abc import Iterator
from difflib import get_close_matches

from edge_agent.core.default_sensors import DEFAULT_SENSORS
from edge_agent.site import Site

_CURRENCIES_WITH_CENTS = ("EUR", "USD", "GBP", "CHF", "CAD", "AUD", "€", "$", "£")
_MOST_FOR_A_KWH = 3
_MOST_KW = 10_000
_TIMES_THE_LIMIT = 10


def about_settings(site: Site) -> Iterator[str]:
    if tariff := site.tariff:
        for part in tariff.parts:
            has_cents = tariff.currency.upper() in _CURRENCIES_WITH_CENTS
            if has_cents and isinstance(part.price, float) and part.price > _MOST_FOR_A_KWH:
                yield f"tariff: A kWh costs {part.price:g} {tariff.currency}. For cents, write {part.price / 100:g}."
            if part.limit and part.limit >= _MOST_KW:
                yield f"tariff: A limit is {part.limit:g} kW. If that is in W, write {part.limit / 1000:g}."
    for name, sensor in site.all_sensors.items():
        if sensor.range is None and name not in DEFAULT_SENSORS:
            for usual in get_close_matches(name, DEFAULT_SENSORS, n=1, cutoff=0.9):
                yield f'sensors.{name}: It has no `range`. Correct its name to {usual}, or add like = "{usual}".'


def about_reading(site: Site, sensor: str, value: float) -> str | None:
    """A new site has no history to check its meter against, so the limit must do."""
    if (tariff := site.tariff_of(sensor)) and abs(value) > _TIMES_THE_LIMIT * tariff.most_allowed:
        return f"That is far over the limit of {tariff.most_allowed:g} kW. If it is in W, divide `scale` by 1000."
    return None
