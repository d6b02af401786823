"""The `schema` command."""

import click

from edge_agent.core.errors import UserError, did_you_mean


@click.command("schema")
@click.argument("name", default="site")
def schema_command(name: str) -> None:
    """Print the JSON Schema of the site file, or of a payload.

    NAME is site, readings, energy, estimate, risk, curve, demand, loads, cost, alerts or health.
    """
    import json

    from edge_agent.cli.json_schemas import NAMES, schema

    if name not in NAMES:
        raise UserError(f"There is no schema {name!r}. {did_you_mean(name, NAMES)}")
    click.echo(json.dumps(schema(name), indent=2, ensure_ascii=False))
