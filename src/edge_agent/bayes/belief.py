"""Combining experts' belief masses, by Dempster's rule or Yager's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

Masses = Mapping[frozenset[str], float]
"""Belief in sets of hypotheses, summing to 1. Mass on the set of them all is undecided."""

Rule = Literal["dempster", "yager"]


class Combined(NamedTuple):
    masses: Masses
    conflict: float
    """The mass on which the experts contradict each other."""


class TotalConflict(ValueError):
    """The experts agree on nothing, which leaves Dempster's rule undefined."""


def combine(experts: Iterable[Masses], hypotheses: frozenset[str], rule: Rule) -> Combined:
    """Dempster's rule shares the conflict out over what is agreed; Yager's counts it as undecided.

    Yager's rule is not associative, so the conflict is moved once, after all the experts.
    """
    agreed = {hypotheses: 1.0}
    for expert in experts:
        joint: dict[frozenset[str], float] = defaultdict(float)
        for so_far, mass in agreed.items():
            for believed, belief in expert.items():
                joint[so_far & believed] += mass * belief
        agreed = dict(joint)
    conflict = agreed.pop(frozenset(), 0.0)
    if rule == "yager":
        return Combined({**agreed, hypotheses: agreed.get(hypotheses, 0.0) + conflict}, conflict)
    total = sum(agreed.values())
    if not total:
        raise TotalConflict("the experts agree on nothing")
    return Combined({believed: mass / total for believed, mass in agreed.items()}, conflict)
