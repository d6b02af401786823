import io
import json
import subprocess

import numpy as np
import pandas as pd
import pytest

from edge_agent.files.writer import write_table
from edge_agent.simulator.greenhouse import simulate
from tests.support import edge_agent, invoke, program, shared_data, wait_until


def assert_same_posteriors(published, model, file):
    predicted = pd.read_csv(io.StringIO(invoke("predict", model, file).stdout))
    predicted = predicted.set_index([pd.to_datetime(predicted.time, utc=True), "horizon_min"])
    keys = [(pd.Timestamp(message["time"]), message["horizon_min"]) for message in published]
    expected = predicted.loc[keys].filter(regex=r"^p\d")
    np.testing.assert_allclose([message["posterior"] for message in published], expected, atol=1e-9)
    assert all("simulated" in message["flags"] for message in published)


def test_mosquitto_sub_receives_the_posteriors_of_predict_on_real_data(mosquitto, tmp_path):
    """A model of the earlier days, fed the later ones over Modbus and MQTT, publishes what `predict` prints."""
    file, model, heard = shared_data("energy/office-3.csv"), tmp_path / "office.npz", tmp_path / "heard"
    header, *rows = file.read_text().splitlines(keepends=True)
    (tmp_path / "earlier.csv").write_text(header + "".join(row for row in rows if row < "2021-12-13"))
    assert invoke("train", tmp_path / "earlier.csv", "--target", "power_kw", "--out", model).exit_code == 0
    mosquitto.publish("greenhouse/replay/energy/ready", "{}", retain=True)
    listen = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(mosquitto.port), "-q", "1"]
    count = 3 * sum(row >= "2021-12-13" for row in rows)

    with (
        heard.open("w") as output,
        subprocess.Popen([*listen, "-t", "greenhouse/+/energy/+", "-C", str(count + 1), "-W", "150"], stdout=output),
    ):
        wait_until(heard.read_text)
        replay = edge_agent("replay", file, "--model", model, "--broker", mosquitto.url, "--from", "2021-12-13")

    published = [json.loads(line) for line in heard.read_text().splitlines()[1:]]
    assert replay.returncode == 0, replay.stderr
    assert len(published) == count > 0
    assert_same_posteriors(published, model, file)


@pytest.fixture
def gappy_file(tmp_path):
    table = simulate(6, step=1200)
    random = np.random.default_rng(0)
    for column in table.columns.values():
        column[random.random(len(column)) < 0.1] = np.nan
    with (tmp_path / "gappy.csv").open("w") as stream:
        write_table(table.rows(random.random(len(table)) < 0.9), stream)
    return tmp_path / "gappy.csv"


def test_the_daemon_and_predict_compute_the_same_features_through_gaps(gappy_file, tmp_path):
    """Empty cells and absent rows change nothing between them. This run uses the embedded broker."""
    model = tmp_path / "model.npz"
    assert invoke("train", gappy_file, "--target", "power_kw", "--out", model).exit_code == 0

    replay = edge_agent("replay", gappy_file, "--model", model, "--until", "2026-01-03")

    published = [json.loads(line) for line in replay.stdout.splitlines()]
    assert replay.returncode == 0, replay.stderr
    assert any(message["missing"] for message in published)
    assert_same_posteriors(published, model, gappy_file)


@pytest.mark.parametrize(
    ("steps", "first"),
    [([10], 120), ([7, 45, 61, 300, 700], 0), ([300], 120)],
    ids=["10 s", "uneven", "off the minute"],
)
def test_replay_equals_predict_at_any_step_and_without_an_input(gappy_file, mosquitto, tmp_path, steps, first):
    """Rows within one minute, stamps between two, and an absent column make no difference between them."""
    model, file = tmp_path / "model.npz", tmp_path / "other.csv"
    assert invoke("train", gappy_file, "--target", "power_kw", "--horizons", "0,60", "--out", model).exit_code == 0
    rows = pd.read_csv(gappy_file).head(160).drop(columns="radiation")
    seconds = 30 + np.random.default_rng(0).choice(steps, len(rows)).cumsum()
    rows["time"] = pd.Timestamp("2026-01-03") + pd.to_timedelta(seconds, "s")
    rows.to_csv(file, index=False)

    replay = edge_agent("replay", file, "--model", model, "--broker", mosquitto.url, "--from", rows.time[first])

    published = [json.loads(line) for line in replay.stdout.splitlines()]
    assert len(published) == 2 * (len(rows) - first), replay.stderr
    assert_same_posteriors(published, model, file)


def test_a_replay_refuses_a_state_folder_that_is_in_use(gappy_file, tmp_path):
    """Replayed rows can't get into a real site's history."""
    result = edge_agent("replay", gappy_file, "--state-dir", tmp_path)

    assert result.returncode == 2
    assert "not empty" in result.stderr


def test_a_replay_too_short_to_learn_from_says_so(gappy_file, mosquitto):
    """No predictions come with a reason."""
    replay = edge_agent("replay", gappy_file, "--broker", mosquitto.url, "--until", "2026-01-01T06:00")

    assert (replay.returncode, replay.stdout) == (0, "")
    assert "more days of data" in replay.stderr
