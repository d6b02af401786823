"""JSON Schemas of the site file and the payloads, generated from the types that the code uses."""

from functools import reduce
from operator import or_
from typing import Any

from pydantic import TypeAdapter, create_model

from edge_agent import payloads
from edge_agent.models import kinds
from edge_agent.settings import DURATION_FORMAT
from edge_agent.site import Site
from edge_agent.times import format_duration

PAYLOADS = {
    "readings": payloads.Readings,
    "energy": payloads.EnergyPrediction,
    "estimate": payloads.EstimatePrediction,
    "risk": payloads.RiskPrediction,
    "demand": payloads.Demand,
    "alerts": payloads.Alerts,
    "health": payloads.Health,
}
NAMES = ("site", *PAYLOADS)


def schema(name: str) -> dict[str, Any]:
    body = _site_schema() if name == "site" else _payload_schema(name)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **body}


def _payload_schema(name: str) -> dict[str, Any]:
    whole = TypeAdapter(PAYLOADS[name]).json_schema()
    # pydantic doesn't carry the descriptions of inherited fields over.
    for base in PAYLOADS[name].__orig_bases__:  # type: ignore[attr-defined]
        whole["properties"] |= TypeAdapter(base).json_schema()["properties"]
    return whole


def _site_schema() -> dict[str, Any]:
    # `Site` looks a model's kind up as it validates, so that unused kinds aren't imported. Here all are spelled out.
    any_recipe = reduce(or_, map(kinds.recipe_type, kinds.PUBLIC_KINDS))
    models = dict[str, any_recipe]  # type: ignore[valid-type]
    with_all_kinds = create_model("Site", __base__=Site, __doc__=Site.__doc__, models=(models, {}))
    site: dict[str, Any] = with_all_kinds.model_json_schema()
    for kind in kinds.PUBLIC_KINDS:
        site["$defs"][kinds.recipe_type(kind).__name__]["properties"]["kind"]["const"] = kind
    for definition in site["$defs"].values():
        for field in definition.get("properties", {}).values():
            if field.get("format") == DURATION_FORMAT and "default" in field:
                field["default"] = format_duration(field["default"])
    return site
