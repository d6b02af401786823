"""A site's main meter, which its models, its statement and its page must agree on."""

import pytest

from edge_agent.advice.advisor import LOAD, PEAK
from edge_agent.core.errors import UserError
from edge_agent.core.settings import validate
from edge_agent.models import kinds
from edge_agent.past.bills import site_billing
from edge_agent.simulator.greenhouse import simulate
from edge_agent.site import Site
from edge_agent.table import Table
from edge_agent.training.site_models import load_site_models


def site_with(sensors=("power_kw", "main", "bay"), **sections):
    own = {"site": {"name": "a"}, "mqtt": {"url": "mqtt://broker.invalid"}}
    return validate(Site, own | {"sensors": {name: {"mqtt": {"topic": name}} for name in sensors}} | sections)


def internal_targets(site):
    recipes = load_site_models(site).self_trained
    return {name: recipes[name].target[0] for name in (PEAK, LOAD) if name in recipes}


@pytest.mark.parametrize(
    ("sections", "meter", "internal"),
    [
        ({"tariff": {"meter": "main", "limit": 9}, "models": {"a": {"target": "bay"}}}, "main", [PEAK, LOAD]),
        ({"tariff": {"meter": "main", "price": 1}}, "main", [LOAD]),
        ({"models": {"a": {"kind": "climate", "target": "bay"}, "b": {"target": "main"}}}, "main", [LOAD]),
        ({}, "power_kw", []),
    ],
)
def test_the_alerts_and_the_bills_use_one_meter(sections, meter, internal):
    site = site_with(**sections)

    assert site.meter == site_billing(site).tariff.meter == meter
    assert internal_targets(site) == dict.fromkeys(internal, meter)


def test_a_model_file_may_name_the_meter(tmp_path):
    days = simulate(4, step=1800)
    table = Table(days.times, {"main": days.columns["power_kw"], "bay": days.columns["inside_temperature"]})
    kinds.train(table, kinds.make_recipe(target="main", classifier="tan", horizons=[0])).save(tmp_path / "a.npz")

    site = site_with(models={"a": {"file": str(tmp_path / "a.npz")}})

    assert site_billing(site).tariff.meter == internal_targets(site)[LOAD] == "main"


def test_a_site_with_no_meter_has_no_bills():
    site = site_with(["bay"])

    assert site.meter is None
    with pytest.raises(UserError, match="no meter in kW"):
        site_billing(site)
