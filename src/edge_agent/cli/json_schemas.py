"""JSON Schemas of the site file and the payloads, generated from the types that the code uses."""

import ast
import inspect
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any

from pydantic import ConfigDict, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema
from typing_extensions import is_typeddict

from edge_agent.core import payloads
from edge_agent.core.settings import DURATION_FORMAT, Section
from edge_agent.core.times import format_duration
from edge_agent.models import kinds
from edge_agent.site import Site

PAYLOADS = {
    "readings": payloads.Readings,
    "energy": payloads.EnergyPrediction,
    "estimate": payloads.EstimatePrediction,
    "risk": payloads.RiskPrediction,
    "curve": payloads.CurvePrediction,
    "demand": payloads.Demand,
    "loads": payloads.Loads,
    "cost": payloads.Cost,
    "alerts": payloads.Alerts,
    "health": payloads.Health,
}
NAMES = ("site", *PAYLOADS)


def schema(name: str) -> dict[str, Any]:
    body = _site_schema() if name == "site" else _payload_schema(PAYLOADS[name])
    return {"$schema": GenerateJsonSchema.schema_dialect, **body}


def _payload_schema(payload: Any) -> dict[str, Any]:
    # pydantic takes no config for a bare TypedDict, but passes a list's on to its items.
    adapter = TypeAdapter(list[payload], config=ConfigDict(use_attribute_docstrings=True))
    definitions = adapter.json_schema()["$defs"]
    for name, definition in definitions.items():  # Inherited fields come without their docstrings.
        for base in filter(is_typeddict, getattr(payloads, name).__orig_bases__):
            definition["properties"] |= _payload_schema(base)["properties"]
    body: dict[str, Any] = definitions.pop(payload.__name__)
    return {"$defs": definitions, **body} if definitions else body


class _WithDocstrings(GenerateJsonSchema):
    """pydantic's `use_attribute_docstrings` would read the source of every section each time that a command starts."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for section in reversed(schema["cls"].__mro__):
            if issubclass(section, Section) and section.__module__.startswith("edge_agent."):
                (definition,) = ast.parse(inspect.getsource(section)).body
                for pair in pairwise(ast.iter_child_nodes(definition)):
                    match pair:
                        case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                            described["properties"].get(name, {})["description"] = inspect.cleandoc(text)
        return described


def _site_schema() -> dict[str, Any]:
    # `Site` looks a model's kind up as it validates, so that unused kinds aren't imported. Here all are spelled out.
    any_recipe = reduce(or_, (kind.recipe_type for kind in kinds.public().values()))
    models = dict[str, any_recipe]  # type: ignore[valid-type]
    with_all_kinds = create_model("Site", __base__=Site, __module__="schema", __doc__=Site.__doc__, models=(models, {}))
    site: dict[str, Any] = with_all_kinds.model_json_schema(schema_generator=_WithDocstrings)
    for name, kind in kinds.public().items():
        site["$defs"][kind.recipe_type.__name__]["properties"]["kind"]["const"] = name
    for definition in site["$defs"].values():
        for field in definition.get("properties", {}).values():
            if field.get("format") == DURATION_FORMAT and "default" in field:
                field["default"] = format_duration(field["default"])
    return site
