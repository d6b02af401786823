"""Files that are read in pieces, with their columns on disk."""

import io
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from edge_agent.core.errors import UserError
from edge_agent.files import opening, scratch
from edge_agent.files.opening import open_sheets
from edge_agent.files.parts import read_parts
from edge_agent.files.reader import ReadOptions, read_tables
from edge_agent.files.writer import write_table
from edge_agent.table import Table
from tests.files.messy import messy_files
from tests.files.tables import outcome, values
from tests.support import edge_agent, invoke

ROWS = "time,a\n2027-01-13T10:00:00+00:00,1\n2027-01-13T10:05:00+00:00,2\n"


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "rows.csv").write_text(ROWS)
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where every column is kept, however short it is."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(scratch, "BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(scratch, "SPARE_BYTES", 0)
    return folder


def open_files(folder):
    return [link for link in Path("/proc/self/fd").iterdir() if link.resolve().parent == folder]


@pytest.mark.parametrize("seed", range(40))
def test_pieces_change_nothing(tmp_path, seed):
    """The table, the notes and any error are the same, wherever a damaged export is cut."""
    paths, options = messy_files(seed, tmp_path)

    assert outcome(paths, ReadOptions(**options), piece=300 + seed) == outcome(paths, ReadOptions(**options))


def test_the_table_is_never_in_memory(path, folder, monkeypatch):
    count, names = 20_000, [f"sensor{number}" for number in range(60)]
    table = Table(1.8e9 + 60.0 * np.arange(count), dict.fromkeys(names, np.arange(count) % 97.0))
    write_table(table, text := io.StringIO())
    path.write_text(text.getvalue())
    monkeypatch.setattr(opening, "PIECE", 100_000)
    with scratch.on_disk():
        tracemalloc.start()
        try:
            read = read_tables([path])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

        assert peak < 8 * count * len(names) / 2
        assert all(np.array_equal(read.columns[name], table.columns[name]) for name in names)


def test_nothing_stays_behind(path, folder):
    """The file has no name even while it is open, so a killed process leaves none either."""

    def interrupted():
        with scratch.on_disk():
            read_tables([path])
            assert (len(open_files(folder)), list(folder.iterdir())) == (1, [])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (open_files(folder), list(folder.iterdir())) == ([], [])


def test_the_preferred_folder_gives_way_to_tmpdir(path, folder, tmp_path, monkeypatch):
    for used in folder, tmp_path:
        with scratch.on_disk(tmp_path):
            read_tables([path])
            assert len(open_files(used)) == 1
        monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))


def test_a_read_only_system_uses_memory(path, folder, monkeypatch):
    monkeypatch.setattr(os, "access", lambda _, mode: not mode & os.W_OK)
    with scratch.on_disk():
        table = read_tables([path])

    assert values(table) == {"a": [1, 2]}


def test_a_nearly_full_disk_is_left_alone(path, folder, monkeypatch):
    """Only a table that needs the disk is refused."""
    monkeypatch.setattr(scratch, "SPARE_BYTES", shutil.disk_usage(folder).total)
    result = invoke("tidy", path)

    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{folder}: Less than" in result.stderr
    monkeypatch.setattr(scratch, "BYTES_IN_MEMORY", 1000)
    assert invoke("tidy", path).stdout == ROWS


def test_a_disk_that_fills_meanwhile(path, folder, monkeypatch):
    monkeypatch.setattr(scratch, "TemporaryFile", lambda **_: Path("/dev/full").open("r+b"))  # noqa: SIM115
    result = invoke("tidy", path)

    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{folder}: No space left on device" in result.stderr


def test_a_pipe():
    assert edge_agent("tidy", "/dev/stdin", input=ROWS).stdout == ROWS


def test_rows_that_a_logger_adds_meanwhile_are_left_out(path):
    (sheet,) = open_sheets(path, None, None)
    path.write_text(f"{ROWS}2027-01-13T10:10:00+00:00,3")
    (part,), _ = read_parts(sheet, ReadOptions(), print)

    assert values(part.table) == {"a": [1, 2]}


def test_a_file_that_shrinks_meanwhile_is_refused(path):
    (sheet,) = open_sheets(path, None, None)
    path.write_text(ROWS[:-10])

    with pytest.raises(UserError, match="changed while it was read"):
        read_parts(sheet, ReadOptions(), print)


def test_the_encoding_may_show_late(read):
    rows = "".join(f"{1800000000 + 60 * row},1\n" for row in range(6000))
    table = read(f"time,a\n{rows}1800600000,5 °C\n".encode("cp1252"))

    assert (table.units, table.columns["a"][-1]) == ({"a": "°C"}, 5)


def test_a_long_name_of_the_time_is_known_when_it_repeats(read):
    header = "Дата и время начала измерения по местному времени теплицы,kw"
    series = (f"Channel: {name}\n{header}\n2027-01-13 10:00,{kw}\n2027-01-13 10:05,{kw}\n" for name, kw in ("x1", "y2"))

    assert values(read("".join(series))) == {"x.kw": [1, 1], "y.kw": [2, 2]}
