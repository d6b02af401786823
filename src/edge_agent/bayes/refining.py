"""Updating a network's tables with observed cases, its present numbers being the prior."""

import numpy as np
from numpy.typing import NDArray

from edge_agent.bayes.classifier import Classifier
from edge_agent.bayes.inference import TooWide
from edge_agent.bayes.network import Codes, Floats, Network, normalised

MAX_ROUNDS = 500
MAX_CODES = 20_000_000
"""Codes in all the filled-in cases together."""
_SETTLED = 1e-7
_DOUBT = 1e-12  # lets a case count although the prior calls it impossible


def refine(network: Network, cases: Codes, prior_weight: float) -> Network:
    """The posterior mean of each table, where each row of the prior counts as `prior_weight` cases.

    `cases` has a column for each node. A case with gaps is shared out over the ways to fill them, by
    expectation-maximisation.
    """
    cases, repeats = np.unique(cases, axis=0, return_counts=True)
    informative = cases >= 0
    for node in reversed(network.order):
        informative[:, list(network.parents[node])] |= informative[:, [node]]
    # A case says nothing of a table if neither its node nor any descendant was observed.
    origins, completed = zip(
        *(_completions(network, node, cases, informative[:, node]) for node in range(len(network))), strict=True
    )
    rows, row_numbers = np.unique(np.concatenate([cases, *completed]), axis=0, return_inverse=True)
    of_case, *of_completion = np.split(row_numbers.ravel(), np.cumsum([len(cases), *map(len, completed[:-1])]))

    tables = list(network.tables)
    for _ in range(MAX_ROUNDS):
        log_likelihoods = _log_likelihoods(network, tables, rows)
        change = 0.0
        for node, origin in enumerate(origins):
            shares = np.exp(log_likelihoods[of_completion[node]] - log_likelihoods[of_case[origin]])
            counts = prior_weight * network.tables[node]
            np.add.at(counts, tuple(completed[node][:, network.families[node]].T), shares * repeats[origin])
            table = normalised(counts)
            change = max(change, np.abs(table - tables[node]).max())
            tables[node] = table
        if change < _SETTLED:
            break
    return Network(network.parents, tables)


def _completions(network: Network, node: int, cases: Codes, used: NDArray[np.bool_]) -> tuple[Codes, Codes]:
    """Every way to fill the gaps in a node's family: which case each comes from, and its codes."""
    origins = np.flatnonzero(used)
    rows = cases[origins]
    for member in network.families[node]:
        gaps = rows[:, member] < 0
        copies = np.where(gaps, network.sizes[member], 1)
        if copies.sum() * len(network) > MAX_CODES / len(network):
            raise TooWide("there are too many ways to fill the gaps in the cases")
        origins, rows = origins.repeat(copies), rows.repeat(copies, axis=0)
        rows[gaps.repeat(copies), member] = np.tile(np.arange(network.sizes[member]), gaps.sum())
    return origins, rows


def _log_likelihoods(network: Network, tables: list[Floats], rows: Codes) -> Floats:
    """log P(row). That is a classifier's log joint when its class has one state and no arcs."""
    parents = [[], *([parent + 1 for parent in own] for own in network.parents)]
    softened = [np.ones(1), *(normalised(table + _DOUBT) for table in tables)]
    return Classifier(Network(parents, softened)).log_joints(rows)[:, 0]
