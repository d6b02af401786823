import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from edge_agent.files.writer import write_table
from edge_agent.history.store import History
from edge_agent.models import kinds
from edge_agent.simulator.greenhouse import simulate
from edge_agent.training.store import ModelStore
from tests.support import invoke

SENSORS = ["radiation", "air_heater", "heating_pump", "power_kw"]
SITE = """
[site]
name = "north"
timezone = "Europe/Madrid"
[mqtt]
url = "mqtt://127.0.0.1:1883"
[models.energy]
target = "power_kw"
classifier = "nb"
""" + "".join(f'[sensors.{name}]\nmqtt = {{ topic = "{name}" }}\n' for name in SENSORS)


def write(table, path):
    with path.open("w") as stream:
        write_table(table, stream)
    return path


def rows_of(result):
    assert result.exit_code == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def table():
    return simulate(4, step=300).select(SENSORS)


@pytest.fixture(scope="module")
def data(table, tmp_path_factory):
    columns = {**table.columns, "current_l1": table.columns["power_kw"] * 1.4}
    return write(replace(table, columns=columns), tmp_path_factory.mktemp("data") / "history.csv")


@pytest.fixture(scope="module")
def model(data):
    result = invoke("train", data, "--target", "power_kw", "--edges", "2,4,10", "--out", data.with_name("model.npz"))

    assert "Scores on later days" in result.stdout
    return data.with_name("model.npz")


@pytest.fixture
def site(table, tmp_path):
    (tmp_path / "site.toml").write_text(SITE)
    with History(tmp_path / "state") as history:
        history.add(table)
    return tmp_path / "site.toml"


def test_predict_prints_a_row_per_time_and_horizon(model, data, table):
    """The columns are the documented ones, and the numbers are the library's."""
    rows = rows_of(invoke("predict", model, data))

    assert list(rows[0]) == ["time", "horizon_min", "interval", "p0", "p1", "p2", "p3", "expected"]
    assert [row["horizon_min"] for row in rows] == ["0", "15", "60"] * len(table)
    expected = kinds.load(model).predict_table(table)[60]["p1"]
    np.testing.assert_allclose([float(row["p1"]) for row in rows[2::3]], expected, atol=1e-6)


def test_predict_prints_a_long_file_as_one_table(model, tmp_path):
    """It is written in pieces. They have one header, stamps of one length, and each other's past."""
    long = simulate(7, step=60).select(SENSORS)
    long.times[-1] += 0.5
    rows = rows_of(invoke("predict", model, write(long, tmp_path / "long.csv")))

    assert len({len(row["time"]) for row in rows}) == 1
    expected = kinds.load(model).predict_table(long)[60]["expected"]
    np.testing.assert_allclose([float(row["expected"]) for row in rows[2::3]], expected, atol=1e-9)


def test_predict_needs_no_target(model, data, table, tmp_path):
    """Without the meter's column, `now` is unchanged and the forecasts go on."""
    rows = rows_of(invoke("predict", model, write(table.select(SENSORS[:-1]), tmp_path / "unmetered.csv")))

    assert rows[::3] == rows_of(invoke("predict", model, data))[::3]
    assert all(row["expected"] for row in rows)


def test_predict_asks_for_the_zone_of_a_file_that_changes_its_clock(model, tmp_path):
    """The model's zone has no daylight saving, so it can't be the logger's."""
    clocks = ("01:00", "02:00", "02:00", "03:00")
    file = tmp_path / "local.csv"
    file.write_text("time,heating_pump\n" + "".join(f"2027-10-31 {clock},1\n" for clock in clocks))

    assert "comes twice" in invoke("predict", model, file).stderr
    assert invoke("predict", model, file, "--timezone", "Europe/Madrid").exit_code == 0


def test_predict_names_absent_inputs(model, table, tmp_path):
    """Some absent inputs get a note, and a file with none of them is refused."""
    some = invoke("predict", model, write(table.select(["radiation"]), tmp_path / "some.csv"))
    none = invoke("predict", model, write(table.select(["power_kw"]), tmp_path / "none.csv"))

    assert (some.exit_code, none.exit_code) == (0, 2)
    assert "air_heater, heating_pump" in some.stderr
    assert "none.csv: None of the model's inputs" in none.stderr


def test_show(model):
    """`show` gives the period, scores, intervals, structure and what was left out."""
    text = invoke("show", model).stdout

    for part in ("Trained on", "Persistence", "4 to 10", "Structure (auto), 60 min ahead", "current_l1"):
        assert part in text


def test_train_says_when_the_model_loses(table, tmp_path):
    """A model that has learnt only noise is called that."""
    noise = {"power_kw": np.random.default_rng(0).random(len(table))}
    data = write(replace(table, columns={**table.columns, **noise}), tmp_path / "noise.csv")

    result = invoke("train", data, "--target", "power_kw", "--classifier", "kdb", "--out", tmp_path / "model.npz")
    assert "does not beat the baselines" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--target"),
        (["--target", "powr_kw"], "Did you mean 'power_kw'?"),
        (["--target", "power_kw", "--edges", "a,b"], "edges"),
        (["--target", "power_kw", "--horizons", "2000"], "horizons"),
        (["--target", "power_kw", "--set", "colour=red"], "colour: Unknown key"),
        (["--target", "power_kw", "--set", "colour"], "KEY=VALUE"),
        (["--target", "power_kw", "absent.csv"], "does not exist"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(data, tmp_path, arguments, message):
    """Each mistake is named."""
    result = invoke("train", data, "--out", tmp_path / "model.npz", *arguments)

    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_the_model_never_replaces_its_data(data):
    """--out can't be one of the files."""
    before = data.read_bytes()

    assert invoke("train", data, "--target", "power_kw", "--out", data).exit_code == 2
    assert data.read_bytes() == before


def test_training_a_sites_own_model(site):
    """Without --out the model goes where the daemon looks, and the one before it is kept."""
    store = ModelStore(site.parent / "state", "energy")

    assert [invoke("train", "-c", site).exit_code, invoke("train", "-c", site, "energy").exit_code] == [0, 0]
    assert kinds.load(store.current).card.zone == "Europe/Madrid"
    assert store.previous.exists()


def test_other_settings_need_a_file_of_their_own(site):
    """An experiment on the site's history never replaces the site's model."""
    out = site.parent / "trial.npz"

    assert invoke("train", "-c", site, "--edges", "3").exit_code == 2
    assert invoke("train", "-c", site, "--edges", "3", "--out", out).exit_code == 0
    assert (kinds.load(out).edges, kinds.load(out).profile.classifier) == ((3,), "nb")
    assert not (site.parent / "state" / "models").exists()
