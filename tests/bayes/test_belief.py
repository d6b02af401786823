from itertools import permutations

import pytest

from edge_agent.bayes.belief import TotalConflict, combine

MENINGITIS, CONCUSSION, TUMOUR = (frozenset([name]) for name in ("meningitis", "concussion", "tumour"))
ANY = MENINGITIS | CONCUSSION | TUMOUR
ZADEH = [{MENINGITIS: 0.99, TUMOUR: 0.01}, {CONCUSSION: 0.99, TUMOUR: 0.01}]


def test_zadehs_example():
    """Dempster's rule is certain of what both doctors doubted; Yager's leaves nearly everything undecided."""
    dempster, yager = combine(ZADEH, ANY, "dempster"), combine(ZADEH, ANY, "yager")

    assert dempster.masses == pytest.approx({TUMOUR: 1})
    assert yager.masses == pytest.approx({TUMOUR: 0.0001, ANY: 0.9999})
    assert dempster.conflict == yager.conflict == pytest.approx(0.9999)


def test_yagers_rule_combines_all_experts_at_once():
    """Taken in pairs, the last doctor would inherit the others' conflict and decide alone."""
    for experts in permutations([*ZADEH, {MENINGITIS: 0.5, TUMOUR | CONCUSSION: 0.5}]):
        assert combine(experts, ANY, "yager").masses == pytest.approx({TUMOUR: 0.00005, ANY: 0.99995})


def test_total_conflict():
    """It leaves Dempster's rule undefined, and Yager's undecided."""
    experts = [{MENINGITIS: 1.0}, {TUMOUR: 1.0}]

    assert combine(experts, ANY, "yager").masses == {ANY: 1}
    with pytest.raises(TotalConflict):
        combine(experts, ANY, "dempster")
