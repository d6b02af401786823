import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from edge_agent.analysis.evaluation import evaluate
from edge_agent.analysis.report.evaluation import chapters
from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR, parse_time
from edge_agent.files.reader import read_tables
from edge_agent.models import kinds
from edge_agent.simulator.greenhouse import simulate
from edge_agent.table import Table
from tests.support import command, invoke, shared_data

STEP = 900.0
TIMES = parse_time("2026-03-01") + np.arange(0, 10 * DAY, STEP)
LATER = parse_time("2026-03-09") <= TIMES
RANDOM = np.random.default_rng(0)
PUMP = RANDOM.integers(2, size=len(TIMES) // 8).repeat(8) * 1.0
TABLE = Table(
    TIMES,
    {"pump": PUMP, "noise": RANDOM.normal(size=len(TIMES)), "kw": 1 + 5 * PUMP + RANDOM.normal(0, 1.2, len(TIMES))},
)
RECIPE = kinds.make_recipe(target="kw", edges=[3.5], horizons=[0, 60], classifier="nb")


def changed(table=TABLE, **columns):
    return replace(table, columns={**table.columns, **columns})


@pytest.fixture(scope="module")
def evaluation():
    return evaluate(TABLE, RECIPE, day="2026-03-10")


def test_scores_are_those_of_training_and_predicting_by_hand(evaluation):
    """The model learns from the earlier days alone, and each forecast is held against the row an hour later."""
    columns = kinds.train(TABLE.rows(~LATER), RECIPE).predict_table(TABLE)[60]
    high = (TABLE.columns["kw"] >= 3.5).astype(int)
    came, p1 = high[LATER][4:], columns["p1"][LATER][:-4]
    followed = np.histogram2d(high[~LATER][:-4], high[~LATER][4:], 2)[0] + 1
    persistence = (followed / followed.sum(axis=1, keepdims=True))[high[LATER][:-4], came]
    forecast = evaluation.scores[1]
    kw = TABLE.columns["kw"][LATER]

    assert forecast.rows == 188
    assert forecast.rmse == pytest.approx(np.sqrt(np.mean((columns["expected"][LATER][:-4] - kw[4:]) ** 2)))
    assert forecast.baseline_rmse == pytest.approx(np.sqrt(np.mean((kw[:-4] - kw[4:]) ** 2)))
    assert forecast.model.log_loss == pytest.approx(-np.log(np.where(came, p1, 1 - p1)).mean())
    assert forecast.baselines["persistence"].log_loss == pytest.approx(-np.log(persistence).mean())
    assert evaluation.day.real == high[-96:].tolist()
    assert evaluation.day.predicted[60] == columns["interval"][-100:-4].tolist()


def test_a_failure_costs_what_the_sensor_told(evaluation):
    """Losing the one telling sensor hurts, losing noise doesn't, and `now` never needed the meter."""
    now = evaluation.to_dict()["scores"][0]
    rise = {name: loss - now["model"]["log_loss"] for name, loss in now["log_loss_without"].items()}

    assert rise["pump"] > 0.4
    assert abs(rise["noise"]) < 0.02
    assert rise["kw"] == 0


def test_a_long_test_measures_failures_on_a_sample(evaluation, monkeypatch):
    """A third of the rows give nearly the same rise, and none where the sensor isn't read."""
    whole = evaluation.failures
    monkeypatch.setattr("edge_agent.analysis.intervals._ROWS_FOR_A_FAILURE", len(evaluation.holdout.test) // 3)
    sampled = evaluate(TABLE, RECIPE).failures

    assert sampled["pump"] != whole["pump"]
    assert sampled["pump"] == pytest.approx(whole["pump"], abs=0.05)
    assert sampled["kw"][0] == evaluation.scores[0].model.log_loss


def test_it_says_plainly_when_the_model_loses():
    """A relation that reverses on the test days is reported as a loss, though the shuffled score still looks fine."""
    found = evaluate(changed(pump=np.where(LATER, 1 - PUMP, PUMP)), RECIPE)
    trial = found.paper.trials[-1]

    assert not found.scores[0].beats_baselines
    assert "not clearly better" in chapters(found)[0].listing.notes[0]
    assert trial.later_days.accuracy < 0.2 < 0.7 < trial.shuffled.accuracy


def test_the_study_covers_every_discretisation_and_retrains_without_weak_inputs():
    """There are nine trials, and a tenth without the inputs under the gain-ratio threshold."""
    study = evaluate(TABLE, kinds.make_recipe(target="kw", classifier="kdb", horizons=[0], min_gain_ratio=0.05)).paper
    full = {(trial.discretisation, trial.classifier) for trial in study.trials if "noise" in trial.parents}

    assert full == {(way, name) for way in ("open", "width", "frequency") for name in ("nb", "tan", "kdb")}
    assert next(iter(study.gain_ratios)) == "pump"
    assert (study.trials[-1].reduced, "noise" in study.trials[-1].parents) == (True, False)


def test_shuffling_flatters_real_data():
    """On an office, the baseline is the published one, and the shuffled score is far above the later days'."""
    table = read_tables([shared_data("energy/office-1.csv")])
    recipe = kinds.make_recipe(target="power_kw", edges="1.93,4.22,8.4", horizons="60", classifier="kdb")
    found = evaluate(table, recipe, "2021-12-13")
    persistence, kdb = found.scores[0].baselines["persistence"], found.paper.trials[-1]

    assert (persistence.accuracy, persistence.log_loss) == pytest.approx((0.852, 0.460), abs=0.003)
    assert kdb.shuffled.accuracy > kdb.later_days.accuracy + 0.2


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"test_from": "2030-01-01"}, "within the readings of kw: 2026-03-01"),
        (TABLE, {"test_from": "9/3/2026"}, "Write it like"),
        (TABLE, {"test_from": "2026-03-01T01:00"}, "Before the test days"),
        (TABLE, {"day": "2026-03-02"}, "2026-03-09 to 2026-03-10"),
        (TABLE.rows(slice(90)), {}, "one day"),
        (changed(kw=PUMP * np.nan), {}, "no readings"),
        (changed(kw=PUMP * 0), {}, "constant"),
    ],
)
def test_what_cannot_be_tested_is_refused(table, options, message):
    """Too little data or a wrong date is the user's error, with its cause."""
    with pytest.raises(UserError, match=message):
        evaluate(table, RECIPE, **options)


@pytest.mark.parametrize("classifier", ["auto", "kdb"])
def test_a_bare_meter_and_empty_intervals_give_strict_json(classifier):
    """With no sensor, and intervals that nothing falls in, every figure is a number or null."""
    recipe = kinds.make_recipe(target="kw", edges=[3.5, 100], horizons=[0], classifier=classifier, standby=100)
    data = json.loads(json.dumps(evaluate(TABLE.select(["kw"]), recipe).to_dict(), allow_nan=False))

    assert data["scores"][0]["intervals"][2] == {"rows": 0, "tp_rate": None, "fp_rate": 0, "precision": None}


def test_climate_is_scored_for_each_target_without_wild_readings():
    """RMSE and band coverage are those of the model's own columns, and a -127 is set aside."""
    table = simulate(6, step=STEP)
    spiked = table.columns["inside_temperature"].copy()
    spiked[-1] = -127
    recipe = kinds.make_recipe("climate", target="inside_temperature,inside_humidity", horizons=[0])
    found = evaluate(changed(table, inside_temperature=spiked), recipe)
    rows = slice(-len(found.holdout.test), -1)
    columns = {name: values[rows] for name, values in found.model.predict_table(table)[0].items()}
    truth, scores = spiked[rows], found.scores[0]
    held = (columns["inside_temperature_low"] <= truth) & (truth <= columns["inside_temperature_high"])

    assert [each.target for each in found.scores] == list(recipe.target)
    assert scores.model.rmse == pytest.approx(np.sqrt(np.mean((columns["inside_temperature"] - truth) ** 2)))
    assert (scores.band_held, scores.wild_readings) == (held.mean(), 1)
    assert set(scores.baselines) == {"mean", "time of day", "straight line"}


def test_a_sequence_model_never_sees_the_test_days_targets():
    """Changing the later weights changes the scores and no prediction."""
    times = TIMES[0] + np.arange(0, 30 * DAY, 6 * HOUR)
    weight = np.linspace(2, 5, len(times)) ** 3
    recipe = kinds.make_recipe("sequence", target="weight", method="trend")
    true, off = (
        evaluate(Table(times, {"weight": weight + extra * (times >= times[96])}), recipe, times[96]) for extra in (0, 9)
    )

    assert np.array_equal(true.holdout.predictions[0]["weight"], off.holdout.predictions[0]["weight"])
    assert off.scores[0].baselines["cube-root line"].mae == pytest.approx(9)
    assert off.scores[0].model.mae > true.scores[0].model.mae + 5


def test_command_leads_with_the_verdict_and_writes_a_self_contained_report(saved, tmp_path):
    """The shuffled score is labelled optimistic, the page loads nothing, and names in it stay text."""
    names = {"pump": "<b>pump</b>", "noise": r"$\bad{$", "kw": "kw"}
    path = saved(Table(TIMES, {names[name]: values for name, values in TABLE.columns.items()}))
    result = invoke("evaluate", path, "--target", "KW", "--horizons", "0", "--paper", "--report", tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text()

    assert result.stdout.startswith("Verdict\nOn the last 2 days of data.csv, ")
    assert "shuffled (optimistic)" in result.stdout
    assert not any(text in page for text in ("<b>", "<script", "<link", 'href="http', "src="))
    assert "&lt;b&gt;pump&lt;/b&gt;</text>" in page
    assert r"$\bad{$</text>" in page


def test_a_tariff_is_replayed_from_options_or_the_site(saved, site_with):
    """A daily peak counts once on each test day, and --limit overrides the site's limit."""
    table = changed(kw=TABLE.columns["kw"] + 30 * (TIMES % DAY // HOUR == 18))
    site = site_with(table, 'target = "kw"\n[tariff]\nmeter = "kw"\nlimit = 20')

    def peaks(*arguments):
        found = json.loads(invoke("evaluate", *arguments, "--classifier", "nb", "--json").stdout)["tariff"]["warning"]
        return found["caught"] + found["missed"]

    assert peaks(saved(table), "--target", "kw", "--limit", 20, "--window", "30m") == 2
    assert (peaks("-c", site), peaks("-c", site, "--limit", 99)) == (2, 0)


def test_command_takes_a_sites_model_and_history(site_with, evaluation):
    """With -c, the model's settings come from the site file, and an option overrides them."""
    site = site_with(TABLE, 'target = "kw"\nedges = [3.5]\nhorizons = [0, 60]\nclassifier = "tan"')
    data = json.loads(invoke("evaluate", "-c", site, "load", "--classifier", "nb", "--json").stdout)

    assert data["edges"] == [3.5]
    assert data["scores"][1]["model"]["log_loss"] == pytest.approx(evaluation.scores[1].model.log_loss, rel=1e-3)


def test_the_slow_parts_run_only_when_shown(saved, monkeypatch):
    """The terminal has the study and the failures when asked, the JSON has them always, and else neither is run."""
    options = "evaluate", saved(TABLE), "--target", "kw", "--horizons", "0", "--classifier", "nb"

    assert "If a sensor fails" in invoke(*options, "--failures").stdout
    assert {"paper", "demand", "day"} <= json.loads(invoke(*options, "--json").stdout).keys()

    for name in ("run_study", "log_losses_without", "describe_demand"):
        monkeypatch.delattr(f"edge_agent.analysis.evaluation.{name}")
    plain = invoke(*options)

    assert plain.exit_code == 0
    assert "paper" not in plain.stdout


def test_the_report_is_written_though_the_pipe_is_closed(saved, tmp_path):
    """As under `| head`. The report is whole, with the parts that the terminal leaves out."""
    options = "--target", "kw", "--horizons", "0", "--classifier", "nb", "--report", tmp_path / "out.html"
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run(command("evaluate", saved(TABLE), *options), stdout=writer, check=False)
    os.close(writer)

    assert all(text in (tmp_path / "out.html").read_text() for text in ("data.csv", "sensor fails", "(optimistic)"))


def test_one_garbled_reading_does_not_swamp_the_error_in_kw(evaluation):
    """A meter's 65535 counts as merely large."""
    found = evaluate(changed(kw=np.where(TIMES[-50] == TIMES, 65535, TABLE.columns["kw"])), RECIPE)

    assert found.scores[1].rmse < 1.2 * evaluation.scores[1].rmse
