"""The manual of release 0.1.0 showed these inner modules, so programs that use them keep working."""

from pathlib import Path

import pytest

from edge_agent.advice.settings import TariffSettings
from edge_agent.analysis.demand import describe_demand
from edge_agent.analysis.evaluation import evaluate
from edge_agent.analysis.report.evaluation import chapters
from edge_agent.analysis.report.page import write_page
from edge_agent.files.reader import ReadOptions, read_tables
from edge_agent.files.writer import write_table
from edge_agent.history.backup import backup, restore
from edge_agent.history.store import History
from edge_agent.history.transfer import import_table
from edge_agent.models.kinds import make_recipe
from edge_agent.simulator.greenhouse import simulate
from edge_agent.table import Table


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Path("history.csv").open("w", encoding="utf-8") as stream:
        write_table(simulate(12, step=900), stream)
    return read_tables([Path("history.csv")], ReadOptions(timezone="Europe/Madrid", step=900), note=print)


def test_the_history_example(table):
    with History("state") as history:
        history.add(table)
        stored = history.read(["power_kw"])
        history.exclude(stored.times[0], stored.times[10], ["power_kw"], reason="clamp reversed")
        history.rename("wind_speed", "wind_roof")
    backup("state", "state.zip")
    restore("state-copy", "state.zip")

    with History("state-copy") as history:
        assert len(history.read(["wind_roof"])) == len(table)
    assert isinstance(stored, Table)
    assert callable(import_table)


def test_the_evaluation_example(table):
    recipe = make_recipe(target="power_kw", horizons=[0, 60])
    evaluation = evaluate(table, recipe, tariff=TariffSettings(meter="power_kw", limit=10))
    write_page("report.html", "North house", table, chapters(evaluation))

    assert [scores.horizon_min for scores in evaluation.scores] == [0, 60]
    assert all(scores.model.log_loss < scores.baselines["commonest"].log_loss for scores in evaluation.scores)
    trials = {(each.discretisation, each.classifier): each for each in evaluation.paper.trials}
    assert {classifier for _, classifier in trials} >= {"nb", "tan", "kdb"}
    assert all(each.shuffled.accuracy > 0 and each.later_days.accuracy > 0 for each in trials.values())
    assert evaluation.tariff.warning
    assert "North house" in Path("report.html").read_text(encoding="utf-8")
    assert describe_demand(table, "power_kw", standby=1.5)["night"].median > 0
