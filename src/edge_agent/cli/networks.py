"""Asking, refining and exporting Bayesian networks."""

from pathlib import Path

import click

from edge_agent.cli.console import note, show
from edge_agent.cli.options import EXISTING_FILE, NEW_FILE, json_option
from edge_agent.core.errors import UserError

_network_argument = click.argument("path", metavar="NETWORK", type=EXISTING_FILE)
_horizon_option = click.option(
    "--horizon", type=int, metavar="MINUTES", help="For an energy model, which horizon's network. Default: the nearest."
)


@click.command("query")
@_network_argument
@click.option("--target", required=True, metavar="NODE", help="The node to ask about.")
@click.option(
    "--evidence",
    multiple=True,
    metavar="NODE=STATE",
    help="What is known; repeat it. A node with edges also takes a reading.",
)
@_horizon_option
@json_option
def query_command(path: Path, target: str, evidence: tuple[str, ...], horizon: int | None, as_json: bool) -> None:
    """Give a node's exact probabilities, from its causes or from its effects.

    NETWORK is a TOML, BIF or XMLBIF file, a refined network, or an energy model. The default
    energy model answers only for its interval.
    """
    import json

    from edge_agent.models.exchange import query

    known: dict[str, str] = {}
    for pair in evidence:
        node, equals, state = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UserError(f"--evidence {pair!r} names no state. Write it as NODE=STATE.")
        if known.setdefault(node, state) != state:
            raise UserError(f"--evidence gives {node!r} both {known[node]!r} and {state!r}. Remove one.")
    posterior = query(path, target, known, horizon=horizon)
    if as_json:
        click.echo(json.dumps(posterior))
        return

    from edge_agent.models.exchange import read_caveats
    from edge_agent.models.listings import Listing

    given = f" given {', '.join(f'{node}={state}' for node, state in known.items())}" if known else ""
    rows = [(state, f"{probability:.4g}") for state, probability in posterior.items()]
    show([Listing(f"{target}{given}", ("state", "probability"), rows), *read_caveats(path)])


@click.command("refine")
@_network_argument
@click.argument("cases_path", metavar="CASES", type=EXISTING_FILE)
@click.option("--out", type=NEW_FILE, required=True, help="A model file (.npz), or a .bif or .xmlbif file.")
@click.option(
    "--weight",
    type=click.FloatRange(1e-6, 1e9),
    default=10,
    show_default=True,
    metavar="CASES",
    help="How many cases each row of the present tables counts as.",
)
@click.option("--encoding", metavar="NAME", help="For CASES that are not UTF-8, UTF-16 or Windows-1252.")
def refine_command(path: Path, cases_path: Path, out: Path, weight: float, encoding: str | None) -> None:
    """Update a network's probabilities with observed cases.

    CASES is a CSV file or a workbook with a row for each case and a column for each observed node.
    """
    from edge_agent.bayes.named import located
    from edge_agent.files.cases import read_cases
    from edge_agent.models.exchange import read_network, write_refined
    from edge_agent.models.listings import Listing

    _refuse_overwriting(out, path, cases_path)
    before = read_network(path)
    cases = read_cases(cases_path, before.variables, note, encoding)
    with located(cases_path):
        after = before.refined(cases, weight)
    write_refined(path, after, len(cases), out)
    tables = zip(before.variables, (cases >= 0).sum(axis=0), before.network.tables, after.network.tables, strict=True)
    rows = [(variable.name, int(seen), float(abs(new - old).max())) for variable, seen, old, new in tables]
    show([Listing(f"Refined with {len(cases):,} cases", ("node", "times observed", "largest change"), rows)])
    note(f"Wrote {out}.")


@click.command("bif")
@_network_argument
@click.option("--out", type=NEW_FILE, help="Write this file: .bif or .xmlbif, with .gz to compress it.")
@_horizon_option
def bif_command(path: Path, out: Path | None, horizon: int | None) -> None:
    """Export a network, or an energy model of one network, as BIF."""
    from edge_agent.bayes import bif
    from edge_agent.models.exchange import read_network, write_network

    named = read_network(path, horizon)
    if out:
        _refuse_overwriting(out, path)
        write_network(named, out)
    else:
        click.echo(bif.render(named), nl=False)


def _refuse_overwriting(out: Path, *sources: Path) -> None:
    if out.exists() and any(map(out.samefile, sources)):
        raise UserError(f"--out {out} would overwrite a file that this command reads. Give it another name.")
