"""`outlook` and `evaluate --kind outlook`, as commands and as calls, on the simulated greenhouse with lamps."""

import io
import json
from dataclasses import replace

import pandas as pd
import pytest

import edge_agent
from edge_agent.core.times import DAY
from edge_agent.files.writer import write_table
from edge_agent.history.store import History
from edge_agent.simulator.greenhouse import START
from edge_agent.simulator.lit import LAMP_KW, lit_greenhouse
from tests.support import invoke

TABLE = lit_greenhouse(12, step=300)
COLUMNS = ["expected", *(f"q{level}0" for level in range(1, 10))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, end = tmp_path_factory.mktemp("outlook"), START + 10 * DAY
    for name, table in ("history", TABLE.between(end=end)), ("plan", TABLE.select(LAMP_KW).between(end)):
        with (path / f"{name}.csv").open("w", encoding="utf-8") as stream:
            write_table(table, stream)
    return path


def outlook(folder, *options):
    return invoke("outlook", folder / "history.csv", "--target", "power_kw", *options)


def frame(path):
    return pd.read_csv(path, index_col="time", parse_dates=True)


def test_the_command_and_the_call_give_the_same_table(folder):
    result = outlook(folder, "--plan", folder / "plan.csv")

    called = edge_agent.outlook(frame(folder / "history.csv"), "power_kw", plan=frame(folder / "plan.csv"))
    printed = frame(io.StringIO(result.stdout))
    assert list(printed) == list(called) == COLUMNS
    assert list(printed.index) == list(called.index) == list(pd.date_range("2026-01-11T00:00Z", None, 192, "15min"))
    assert printed.to_numpy() == pytest.approx(called.to_numpy(), abs=1e-3)
    assert f"2026-01-12, 24 hours: {called.attrs['days'][1]['kwh']:.1f} kWh" in result.stderr


def test_what_if_gives_the_true_change(folder):
    change = "--what-if", "lamps_east=1@16:00-22:00", "--what-if", "Lamps West=off@23:00-02:30"

    result = outlook(
        folder, "--plan", folder / "plan.csv", *change, "--hours", 24, "--limit", 100, "--price", 0.2, "--json"
    )

    plan = frame(folder / "plan.csv").loc["2026-01-11"]
    east = (1 - plan.lamps_east.between_time("16:00", "21:59")).sum() * LAMP_KW["lamps_east"]
    west = plan.lamps_west.between_time("23:00", "02:29").sum() * LAMP_KW["lamps_west"]
    difference = json.loads(result.stdout)["what_if"]["difference"]
    assert difference["kwh"] == pytest.approx((east - west) / 12, rel=0.03)
    assert difference["cost"] == pytest.approx(0.2 * (east - west) / 12, rel=0.1)
    assert difference["over_limit"] == 0


@pytest.mark.parametrize(("hours", "span"), [("12:00-13:00", 1), ("12:00-14:00", 2), ("12:10-12:30", 1 / 3)])
def test_what_if_counts_every_minute_of_a_load_with_no_plan(hours, span):
    """The outlook starts at half past, so its own hours don't line up with the change."""
    history = TABLE.select([*LAMP_KW, "power_kw"])
    asked = {"start": START + 10 * DAY + 1800, "hours": 24, "nameplates": {"heater": 6}}
    history = replace(history, columns={**history.columns, "heater": 0 * history.times})

    with pytest.warns(UserWarning, match="no plan for heater"):
        changed = edge_agent.outlook(history, "power_kw", what_if=f"heater=on@{hours}", **asked)

    assert changed.attrs["what_if"]["difference"]["kwh"] == pytest.approx(6 * span, abs=1e-3)


def test_what_if_leaves_the_band_alone_where_a_load_was_off_anyway():
    """Otherwise a new fit's own errors could raise the chance of a peak there."""
    history, asked = TABLE.select([*LAMP_KW, "power_kw"]), {"start": START + 10 * DAY, "hours": 24}
    ever_on = history.to_pandas()["lamps_east"].groupby(lambda time: time.hour).max().to_numpy() > 0

    before = edge_agent.outlook(history, "power_kw", step="1h", **asked)
    after = edge_agent.outlook(history, "power_kw", step="1h", what_if="lamps_east=off", **asked)

    assert 0 < ever_on.sum() < 24
    assert after[~ever_on].to_numpy() == pytest.approx(before[~ever_on].to_numpy(), abs=1e-3)
    assert after["expected"].sum() < before["expected"].sum()


def test_what_if_says_what_a_new_peak_adds_to_the_demand_charge(folder, tmp_path):
    """A lamp that is far larger than all else makes the month's peak by itself."""
    sensors = "".join(f'sensors.{name}.mqtt.topic = "{name}"\n' for name in ("power_kw", "new_lamps"))
    terms = 'loads.new_lamps.kw = 500\ntariff = { meter = "power_kw", price = 0.2, demand_charge = 10 }'
    (tmp_path / "site.toml").write_text(f'site.name = "north"\nmqtt.url = "mqtt://127.0.0.1"\n{sensors}{terms}')

    result = outlook(folder, "-c", tmp_path / "site.toml", "--what-if", "new_lamps=1@12-13", "--hours", 24, "--json")

    after = json.loads(result.stdout)["what_if"]["after"]
    peak_so_far = frame(folder / "history.csv").power_kw.clip(lower=0).resample("15min").mean().max()
    assert after["demand_charge"] == pytest.approx(10 * (after["peak_kw"] - peak_so_far), abs=0.01)


def test_what_if_needs_no_plan_and_says_what_it_does_to_the_peak(folder):
    result = outlook(folder, "--what-if", "lamps_east=1@20:00-22:00", "--hours", 24, "--step", "1h", "--limit", 18)

    lamps = frame(folder / "history.csv").lamps_east
    usual = lamps.groupby(lamps.index.hour).mean()[[20, 21]]
    rise = frame(io.StringIO(result.stdout)) - frame(io.StringIO(outlook(folder, "--hours", 24, "--step", "1h").stdout))
    assert rise.expected.to_numpy() == pytest.approx([0] * 20 + [*(6 - 6 * usual), 0, 0], abs=1)
    assert "What if: Peak: +" in result.stderr
    assert "What if: Chance of passing the limit: +" in result.stderr


def test_a_plan_as_a_grower_types_it_holds_between_its_rows(folder, tmp_path):
    rows = "time;Lamps East\n2026-01-11 00:00;off\n2026-01-11 16:00;on\n2026-01-11 22:00;off\n2026-01-12 00:00;\n"
    (tmp_path / "plan.csv").write_text(rows, encoding="utf-8")

    result = outlook(folder, "--plan", tmp_path / "plan.csv", "--step", "1h")

    assert "no plan for lamps_east from 00:00 on 12 Jan until 00:00 on 13 Jan" in result.stderr


def test_a_start_on_the_local_clock_gives_an_index_on_it(folder):
    history = frame(folder / "history.csv").tz_convert("Asia/Kolkata")
    start = pd.Timestamp("2026-01-08 12:00", tz="Asia/Kolkata")

    with pytest.warns(UserWarning, match="no plan for lamps_east"):
        found = edge_agent.outlook(history, "power_kw", plan=history[["lamps_east"]][:start], start=start, step="1h")

    assert (found.index[0], len(found), str(found.index.tz)) == (start, 36, "Asia/Kolkata")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--what-if", "lamps_east"], "not a change of plan"),
        (["--what-if", "lamp_east=1"], "lamps_east"),
        (["--what-if", "lamps_east=1@25-26"], "span of hours"),
        (["--what-if", "lamps_east=1@16-22", "--hours", 6], "outside the outlook"),
        (["--what-if", "side_vent=100"], "can't tell what side_vent does"),
        (["--what-if", "lamps_east=100@16-22"], "in the sensor's unit"),
        (["--what-if", "lamps_east=-1"], "below 0"),
        (["--step", "7m"], "divides an hour"),
        (["--hours", "nan"], "at most 168"),
        (["--from", "2026-01-02"], "needs 3"),
    ],
)
def test_bad_input_is_named(folder, options, cause):
    result = outlook(folder, *options)

    assert result.exit_code == 2
    assert cause in result.stderr


def test_the_backtest_shows_what_a_plan_is_worth(folder, tmp_path):
    options = "evaluate", folder / "history.csv", "--target", "power_kw", "--kind", "outlook"
    known = "--inputs", "lamps_east,lamps_west,heating_pump,air_heater,radiation"

    without, with_plan = (json.loads(invoke(*options, *each, "--json").stdout)["scores"][0] for each in ((), known))
    told = invoke(*options, *known, "--report", tmp_path / "report.html")

    assert (without["known"], without["hours"]) == ([], 48)
    assert with_plan["loss"] < 0.5 * without["loss"]
    assert "realised values" in told.stdout
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")


def dimmed(folder):
    """The east lamps report in %."""
    history = frame(folder / "history.csv")
    return history.assign(lamps_east=100 * history.lamps_east)


def test_a_loads_plan_in_another_unit_is_refused(folder):
    history, plan = frame(folder / "history.csv"), frame(folder / "plan.csv")

    with pytest.raises(edge_agent.UserError, match="lamps_east goes up to 100, but its readings go up to 1"):
        edge_agent.outlook(history, "power_kw", plan=100 * plan[["lamps_east"]], step="1h")
    with pytest.raises(edge_agent.UserError, match="lamps_east goes up to 1, but its readings go up to 100"):
        edge_agent.outlook(dimmed(folder), "power_kw", plan=plan, step="1h")


def test_on_is_the_full_level(folder):
    on, full = (
        edge_agent.outlook(dimmed(folder), "power_kw", what_if=f"lamps_east={level}", step="1h").expected.tolist()
        for level in ("on", 100)
    )

    assert on == full


@pytest.mark.parametrize(("name", "scale", "offset"), [("radiation", 1000, 0), ("outside_temperature", 1.8, 32)])
def test_a_forecast_in_another_unit_is_left_out(folder, name, scale, offset):
    history = frame(folder / "history.csv")
    plan = scale * history[[name]].shift(2, "D") + offset

    with pytest.warns(UserWarning, match=f"{name} goes up to .* another unit"):
        found = edge_agent.outlook(history, "power_kw", plan=plan, step="1h")

    assert found.expected.abs().max() < history.power_kw.max()


def test_a_price_needs_no_past(folder):
    plan = frame(folder / "plan.csv").assign(spot=0.2)

    assert (
        edge_agent.outlook(frame(folder / "history.csv"), "power_kw", plan=plan, price="spot").attrs["unlearned"] == []
    )


def test_a_sites_plan_files_count_before_a_daemon_has_stored_them(folder, tmp_path):
    sensors = "".join(f'sensors.{name}.mqtt.topic = "{name}"\n' for name in ("power_kw", *LAMP_KW))
    plans = "".join(f'plans.{name}.file = "{folder / "plan.csv"}"\n' for name in LAMP_KW)
    (site := tmp_path / "site.toml").write_text(f'site.name = "north"\nmqtt.url = "mqtt://127.0.0.1"\n{sensors}{plans}')
    assert invoke("import", folder / "history.csv", "-c", site).exit_code == 0

    found = json.loads(invoke("outlook", "-c", site, "--json").stdout)

    assert found["missing"] == {}
    history = frame(folder / "history.csv")[["power_kw", *LAMP_KW]]
    called = edge_agent.outlook(history, "power_kw", plan=frame(folder / "plan.csv"))
    assert found["expected"] == pytest.approx(called.expected.tolist(), abs=0.05)


def test_an_empty_plan_and_changes_in_a_dict_are_named(folder):
    history = frame(folder / "history.csv")

    with pytest.raises(edge_agent.UserError, match="plan has no rows"):
        edge_agent.outlook(history, "power_kw", plan=history[["lamps_east"]][:0])
    with pytest.raises(edge_agent.UserError, match="what_if as text"):
        edge_agent.outlook(history, "power_kw", what_if={"lamps_east": 0})


@pytest.mark.parametrize("options", [(), ("--from", "2026-01-08")])
def test_a_sites_outlook_reads_the_days_before_its_own_start(folder, tmp_path, options):
    """Also where another sensor went on for long after the meter stopped."""
    sensors = "".join(f'sensors.{name}.mqtt.topic = "{name}"\n' for name in ("power_kw", "radiation"))
    (site := tmp_path / "site.toml").write_text(f'site.name = "north"\nmqtt.url = "mqtt://127.0.0.1"\n{sensors}')
    with History(tmp_path / "state") as history:
        history.add(TABLE.select(["power_kw"]).between(end=START + 10 * DAY))
        history.add(replace(TABLE.select(["radiation"]), times=TABLE.times + 400 * DAY))

    of_site, of_file = invoke("outlook", "-c", site, *options), outlook(folder, *options)

    pd.testing.assert_frame_equal(frame(io.StringIO(of_site.stdout)), frame(io.StringIO(of_file.stdout)), rtol=0.02)
