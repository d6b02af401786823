"""The tables that the state database has gained since its first release. The sample never changes."""

import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from edge_agent.history.store import History
from edge_agent.past.bills import month_billing
from edge_agent.site import Site


@pytest.fixture
def history(tmp_path):
    shutil.copy(Path(__file__).with_name("2") / "later-tables.db", tmp_path / "state.db")
    with History(tmp_path) as history:
        yield history


def test_stored_alerts_scores_and_plans_are_whole(history):
    """Twelve ticks with a dead sensor and a forecast, and one version of a price plan."""
    journal, (plan,) = history.journal(), history.plan_versions("price")

    assert [alert[:4] for alert in journal.alerts] == [("sensor_dead", "tank", 1768348800, None)]
    assert np.isfinite(journal.predictions.columns["energy/60min/expected"]).sum() == 12
    assert journal.scores.columns["energy/60min/loss"][-1] == pytest.approx(0.08596)
    np.testing.assert_allclose(plan.values, [0.2, -0.1, np.nan])


def test_a_stored_import_can_still_be_undone(history):
    """What it replaced comes back."""
    assert [each.source for each in history.imports()] == ["first.csv", "second.csv"]
    assert history.read(["tank"]).columns["tank"][:2].tolist() == [3, 4]

    history.undo_import(2)

    assert history.read(["tank"]).columns["tank"][:2].tolist() == [1, 2]


def test_a_stored_tariff_still_prices_its_month(history):
    history.keep_tariff(date(2026, 1, 1), (Path(__file__).with_name("2") / "tariff.json").read_text())
    own = {"site": {"name": "a"}, "mqtt": {"url": "mqtt://broker.invalid"}}
    site = Site.model_validate(own | {"sensors": {"power_kw": {"mqtt": {"topic": "a"}}}})

    tariff = month_billing(history, site, date(2026, 1, 1), now=1_800_000_000).tariff

    assert (tariff.window, tariff.limit, tariff.price, tariff.demand_charge) == (1800, 40, 0.21, 9.5)
    assert [(each.hours, each.limit, each.price) for each in tariff.periods] == [("23:00-07:00", False, "spot")]
