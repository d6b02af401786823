"""One rule says whether two spellings are the same unit."""

import pytest

from edge_agent.core.units import same_unit

UNITS = [
    ["°C", "ºC", "℃", "degC", "deg. C", "degrees Celsius", "(C)"],
    ["°F", "Fahrenheit"],
    ["°", "deg", "Degrees"],
    ["%", "%RH", "% r.H.", "RH", "RH%", "%HR", "% rF"],
    ["ppm", "vpm"],
    ["W/m²", "w/m2"],
    ["kW", "KW"],
    ["kWh", "kW h", "kW.h"],
    ["kWh/step"],
]


@pytest.mark.parametrize("spellings", UNITS)
def test_a_unit_agrees_with_its_own_spellings_alone(spellings):
    for unit in spellings:
        assert [other for group in UNITS for other in group if same_unit(unit, other)] == spellings


def test_an_unknown_unit_agrees_with_any():
    assert same_unit(None, "kW")
    assert same_unit("kW", None)
    assert not same_unit("", "kW")
