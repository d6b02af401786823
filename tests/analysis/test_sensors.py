import json

import numpy as np
import pytest

from benchmarks.hsic import slow_noise
from benchmarks.redundancy import next_day_errors
from edge_agent.analysis.sensors import select_sensors
from edge_agent.analysis.stand_ins import StandInFitter
from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY
from edge_agent.files.reader import read_tables
from edge_agent.table import Table
from tests.support import invoke, shared_data

TIMES = 20_000 * DAY + np.arange(0, 10 * DAY, 600.0)
CYCLE = np.sin(2 * np.pi * TIMES / DAY)
X, OTHER = slow_noise(np.random.default_rng(0), len(TIMES), 2)
NOISE = np.random.default_rng(1).normal(0, 0.05, len(TIMES))
TWIN = 3 * X + 20 + NOISE


def select(columns, **options):
    return select_sensors(Table(TIMES, columns), **options)


def test_a_twin_is_redundant_with_its_error_in_its_own_units():
    """A scaled copy is dropped, and its error is the noise that was added to it."""
    selection = select({"x": X, "twin": TWIN, "other": OTHER}, keep=["x"])
    found = selection.stand_ins["twin"]

    assert (selection.keep, selection.redundant) == (["x", "other"], {"twin": "x"})
    assert found.rmse == pytest.approx(0.05, rel=0.1)
    assert found.rmse < found.error < 0.08
    assert found.estimate([0, 10]) == pytest.approx([20, 50], abs=0.05)


def test_a_meter_and_its_load_are_both_kept():
    """Each predicts the other, but loads and forecasts need the two. A second meter can go."""
    columns = {"lamps": X, "power_kw": TWIN, "check_meter_kw": TWIN + NOISE[::-1]}

    assert select(columns, keep=["power_kw"]).redundant == {"check_meter_kw": "power_kw"}


def test_a_square_works_one_way_only():
    """x stands in for x², but x² doesn't stand in for x."""
    columns = {"square": X**2 + NOISE, "x": X}

    assert select(columns).redundant == {"square": "x"}
    assert select(columns, keep=["square"]).redundant == {}


@pytest.mark.parametrize("days", [2, 3, 10])
@pytest.mark.parametrize("permutations", [0, 20])
def test_independent_sensors_are_never_redundant(days, permutations):
    """Neither a shared daily cycle nor a shared trend makes a sensor redundant, under either test."""
    rows = days * 144
    noise = slow_noise(np.random.default_rng(days), rows, 12)
    shared = [0, 20 * CYCLE[:rows], np.linspace(0, 100, rows)]
    columns = {f"s{index}": values + shared[index % 3] for index, values in enumerate(noise)}

    assert select_sensors(Table(TIMES[:rows], columns), permutations=permutations).redundant == {}


def test_gaps_outliers_and_dead_sensors():
    """Faulty readings hide no twin, and sensors that can't be judged are kept and named."""
    twin = TWIN.copy()
    twin[[100, 700]], twin[300:450] = -127, np.nan
    selection = select({"x": X, "twin": twin, "stuck": 0 * X, "dead": X * np.nan})

    assert selection.redundant == {"twin": "x"}
    assert selection.stand_ins["twin"].error < 0.1
    assert selection.outliers == {"twin": 2}
    assert selection.unjudged == {"stuck": "constant", "dead": "too few readings"}
    assert selection.keep == ["x", "stuck", "dead"]


def test_a_sensor_that_has_stopped_stands_in_for_nothing():
    """A stand-in must still be reporting."""
    stopped = np.where(np.arange(len(X)) < 0.75 * len(X), X, np.nan)

    assert select({"stopped": stopped, "twin": TWIN}, keep=["stopped"]).redundant == {}


def test_one_day_proves_nothing():
    """With no other day to try a stand-in on, dependence is shown and every sensor is kept."""
    selection = select_sensors(Table(TIMES, {"x": X, "twin": TWIN}).rows(slice(144)))

    assert selection.keep == ["x", "twin"]
    assert selection.pairs[0].dependent


def test_probes_errors_hold_on_the_last_day():
    """Few of 14 real probes are kept, and the errors stated from three days hold on the fourth."""
    table = read_tables([shared_data("probes/flexlab-cell-a.csv")])
    selection, errors = next_day_errors(table, table.days()[0], 3)

    assert len(selection.keep) <= 4
    assert set(selection.redundant.values()) <= set(selection.keep)
    assert all(error <= found.error < 1.2 for found, error in errors)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"keep": ["twine"]}, "Did you mean 'twin'"), ({"error_ratio": 2}, "between"), ({"permutations": 5}, "from 20")],
)
def test_bad_options_are_refused(options, message):
    """A wrong option is the user's error, with the fix."""
    with pytest.raises(UserError, match=message):
        select({"x": X, "twin": TWIN}, **options)


def test_command_prints_json_and_a_report_in_which_names_stay_text(saved, tmp_path):
    """The JSON has the promised keys, and names like HTML or a formula are shown as they are."""
    path = saved(Table(TIMES, {"<b>x</b>": X, r"$\bad{$": TWIN, "other": OTHER}))
    result = invoke("sensors", path, "--keep", "<b>x</b>", "--json", "--report", tmp_path / "out.html")
    data, page = json.loads(result.stdout), (tmp_path / "out.html").read_text()

    assert (data["keep"], data["redundant"]) == (["<b>x</b>", "other"], {r"$\bad{$": "<b>x</b>"})
    assert "<b>" not in page
    assert "&lt;b&gt;x&lt;/b&gt;</text>" in page
    assert r"$\bad{$</text>" in page


def test_a_report_never_replaces_its_data(saved):
    """Naming the data file as the report is refused, and the file survives."""
    path = saved(Table(TIMES, {"x": X, "twin": TWIN}))
    before = path.read_bytes()

    assert invoke("sensors", path, "--report", path).exit_code == 2
    assert path.read_bytes() == before


def test_a_site_pins_its_targets_and_flags_its_models_inputs(site_with):
    """From a site's history, a model's target is kept and its inputs are pointed out."""
    site = site_with(Table(TIMES, {"x": X, "twin": TWIN, "other": OTHER}), 'target = "twin"\ninputs = ["x"]')
    result = invoke("sensors", "-c", site)

    assert "Keep 2 of 3" in result.stdout
    assert "input of load" in result.stdout.split("Redundant")[1]


def test_the_report_gives_the_conversion_and_the_error_as_read(saved):
    """A probe that reads 2.1 too high is 2.1 off as read, and its small error needs the printed conversion."""
    result = invoke("sensors", saved(Table(TIMES, {"x": X, "warm": X + 2.1 + NOISE})), "--keep", "x")
    errors, conversion = (line.split() for line in result.stdout.splitlines() if line.startswith(" warm "))

    assert (float(errors[2]), float(errors[3])) == pytest.approx((2.1, 0.05), abs=0.01)
    assert conversion[-4:-1] == ["*", "x", "+"]
    assert (float(conversion[-5]), float(conversion[-1])) == pytest.approx((1, 2.1), abs=0.02)


def test_another_unit_has_no_error_as_read():
    """A difference between °F and °C means nothing."""
    table = Table(TIMES, {"x": X, "twin": TWIN}, units={"x": "°C", "twin": "°F"})

    assert select_sensors(table, keep=["x"]).stand_ins["twin"].rmse_as_read is None


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("seed", range(4))
def test_a_curve_between_like_sensors_never_turns(seed, direction):
    """With one unit, the curve keeps its direction past both ends, even where the readings bend back."""
    (x,) = slow_noise(np.random.default_rng(seed), len(TIMES), 1)
    y = direction * (np.minimum(x, 2 * np.quantile(x, 0.85) - x) + NOISE)
    found = StandInFitter(Table(TIMES, {"x": x, "y": y}, units={"x": "°C", "y": "°C"})).fit("y", "x")

    assert (direction * np.diff(found.estimate(np.linspace(x.min() - 5, x.max() + 5, 200))) > 0).all()


def test_real_probes_curves_keep_rising():
    """The file states no units, and no curve turns down at the warm end."""
    stand_ins = select_sensors(read_tables([shared_data("probes/flexlab-cell-a.csv")])).stand_ins.values()

    assert any(len(found.curve) > 2 for found in stand_ins)
    assert all((np.diff(found.curve, axis=0) > 0).all() for found in stand_ins)
