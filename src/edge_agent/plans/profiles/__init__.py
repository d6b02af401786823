"""Services as data: where one kind of server has its forecasts or prices, as a TOML file."""

from pathlib import Path
from typing import Any

from pydantic import Field

from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.core.profiles import read_profile
from edge_agent.core.settings import Duration, Section, validate
from edge_agent.core.units import same_unit
from edge_agent.plans.settings import HttpPlan, PlanSettings

_FOLDER = Path(__file__).parent


class Series(Section):
    unit: str
    scale: float = 1.0
    """Turns the server's numbers into `unit`."""
    http: dict[str, Any] = Field(default_factory=dict)


class ServiceProfile(Section):
    title: str = ""
    source: str = ""
    """Where its interface is described."""
    server: str
    areas: tuple[str, ...] | bool = False
    """The choices for `{area}`, or true for any."""
    max_age: Duration | None = None
    http: dict[str, Any]
    """Keys that all its series share. `url` lacks the server."""
    series: dict[str, Series] = Field(min_length=1)


def expand(name: str, plan: PlanSettings, unit: str | None) -> PlanSettings:
    """The plan with `http` in the place of its profile. `unit` is that of the sensor which it foretells."""
    profile = read_profile(ServiceProfile, _FOLDER, plan.profile or "")
    wanted = plan.column or (name if len(profile.series) > 1 else next(iter(profile.series)))
    if not (series := profile.series.get(wanted)):
        raise UserError(f"{plan.profile} has no {wanted!r}. Set `column`. {did_you_mean(wanted, profile.series)}")
    if not same_unit(series.unit, unit) and "scale" not in plan.model_fields_set:
        raise UserError(f"{plan.profile} gives {series.unit}. Give the plan a `scale` and `offset` that make {unit}.")
    keys = profile.http | series.http
    url = f"{(plan.server or profile.server).rstrip('/')}{keys.get('url', '')}"
    keys["url"] = url.replace("{area}", _area(plan, profile)).replace("{value}", str(keys.get("value")))
    update = {
        "http": validate(HttpPlan, keys),
        "scale": plan.scale * series.scale,
        "max_age": plan.max_age or profile.max_age,
    }
    return plan.model_copy(update=update)


def _area(plan: PlanSettings, profile: ServiceProfile) -> str:
    if bool(plan.area) != bool(profile.areas):
        raise UserError(f"{plan.profile} takes no `area`." if plan.area else "Give the bidding zone as `area`.")
    if not plan.area or isinstance(profile.areas, bool):
        return plan.area or ""
    if plan.area.lower() not in profile.areas:
        raise UserError(f"{plan.profile} has no area {plan.area!r}. {did_you_mean(plan.area, profile.areas)}")
    return plan.area.lower()
