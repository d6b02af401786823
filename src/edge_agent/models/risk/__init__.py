"""Risk from a network that experts write by hand."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path


def query(
    path: str | PathLike[str],
    target: str,
    evidence: Mapping[str, str | float | None] | None = None,
    *,
    horizon: int | None = None,
) -> dict[str, float]:
    """The probability of each state of `target`, in a TOML, BIF or XMLBIF network or a model file.

    Evidence maps a node to a state's name or, if the node has edges, to a reading. `horizon` is for energy models.
    """
    from edge_agent.bayes.named import located
    from edge_agent.models.risk.exchange import read_network

    network = read_network(Path(path), horizon)
    with located(path):
        return network.query(target, evidence or {})
