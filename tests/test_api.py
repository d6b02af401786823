import json

import numpy as np
import pandas as pd
import pytest

import edge_agent
from edge_agent.simulator import lit
from edge_agent.table import Table
from tests.support import invoke

COLUMNS = {"power_kw": np.arange(100.0) % 7}


@pytest.mark.parametrize(
    ("data", "said"), [(pd.DataFrame(COLUMNS), "DataFrame"), (Table(1.8e9 - 60 * np.arange(100), COLUMNS), "ascend")]
)
def test_data_in_memory_that_cannot_be_used_is_refused(data, said):
    """The message names the cause."""
    with pytest.raises(edge_agent.UserError, match=said):
        edge_agent.train(data, "power_kw")


def test_a_what_if_of_1_is_refused_for_a_load_in_percent():
    """It would switch the lamps almost off, where the user means on."""
    history = lit.lit_greenhouse(6, step=900).to_pandas()[["lamps_east", "power_kw"]]
    history["lamps_east"] *= 100
    plan = history[["lamps_east"]].iloc[-96:]
    asked = {"plan": plan, "start": plan.index[0], "hours": 24}

    with pytest.raises(edge_agent.UserError, match="reads from 0 to 100, so 1 is almost off"):
        edge_agent.outlook(history, "power_kw", what_if="lamps_east=1@16:00-22:00", **asked)
    changed = edge_agent.outlook(history, "power_kw", what_if="lamps_east=on@16:00-22:00", **asked)
    assert changed.attrs["what_if"]["difference"]["kwh"] > 0


def test_evaluate_tests_the_peak_warning_at_a_limit(tmp_path):
    """It gives what the command gives."""
    table = lit.lit_greenhouse(8, step=900).select(["lamps_east", "power_kw"])
    limit = round(np.quantile(table.columns["power_kw"], 0.9))
    table.to_pandas().to_csv(file := tmp_path / "history.csv")
    options = "--target", "power_kw", "--classifier", "nb", "--limit", limit, "--json"
    printed = json.loads(invoke("evaluate", file, *options).stdout)
    found = edge_agent.evaluate(file, "power_kw", classifier="nb", limit=limit)

    assert found.to_dict()["tariff"] == printed["tariff"]
    assert found.to_pandas().loc[("power_kw", 0, "model"), "rmse"] == printed["scores"][0]["rmse"]
