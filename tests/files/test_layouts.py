"""Separators, encodings, titles, headers and workbooks."""

import io
from datetime import datetime, timedelta

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.errors import UserError
from edge_agent.files.reader import read_tables
from tests.files.tables import clocks, said, stamps, values

CLEAN = "time,temp °C,pump\n2027-01-13T10:00:00,-1.5,1\n2027-01-13T10:05:00,,0\n2027-01-13T10:10:00,1234.25,1\n"
HEADER, *ROWS = CLEAN.splitlines()
VALUES = {"temp °C": [-1.5, None, 1234.25], "pump": [1, 0, 1]}


def lines(*rows):
    return "\n".join(rows) + "\n"


RESAVINGS = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("-1.5", '"-1,5"').replace("1234.25", '"1.234,25"'),
    "thousands": CLEAN.replace("1234", '"1,234').replace(".25", '.25"'),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "pipes": CLEAN.replace(",", " | "),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "typographic minus": CLEAN.replace("-1.5", "−1.5"),
    "NULs from a power cut": CLEAN + "\0" * 200,
    "all quoted": lines(*(",".join(f'"{cell}"' for cell in row.split(",")) for row in CLEAN.splitlines())),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": lines(HEADER, *(f"{row}," for row in ROWS)),
    "blank rows": lines("", HEADER, "", ROWS[0], ",,", "   ", *ROWS[1:], ",,", ""),
    "titles": lines("sep=,", "North house", "Date,2027-01-14", "Serial,123,x,y,z", "", CLEAN),
    "statistics": lines(HEADER.replace("time", "when"), "Min,-1.5,0", "Max,1234.25,1", *ROWS),
    "a stray wide row": lines(HEADER, *[ROWS[0]] * 400, "," * 5000, *ROWS[1:]),
    "a dated title": lines("2027-01-14,exported,12", "", CLEAN),
    "units": lines(HEADER, ",[°C],-", *ROWS),
    "group names": lines("Details,Values,", CLEAN),
    "a total": lines(HEADER, *ROWS, "Total,1232.75,2"),
    "the header again": lines(HEADER, ROWS[0], HEADER, *ROWS[1:]),
    "newest first": lines(HEADER, *reversed(ROWS)),
    "a row twice": lines(HEADER, *ROWS, ROWS[0]),
    "time last": lines(*(",".join(row.split(",")[::-1]) for row in CLEAN.splitlines())),
    "an index": lines(f",{HEADER}", *(f"{number},{row}" for number, row in enumerate(ROWS))),
    "remarks": lines(f"{HEADER},Remarks", *(f'{row},"ok,\nchecked"' for row in ROWS)),
    "an unknown word for time": CLEAN.replace("time", "Aika"),
    "no name for time": CLEAN.replace("time", ""),
    "date and time apart": CLEAN.replace("time", "Date,Time").replace("T10", ",10"),
    "a midnight date and a time": CLEAN.replace("time", "Date,Time").replace("T10", " 00:00:00,10"),
}


@pytest.mark.parametrize("name", RESAVINGS)
def test_resavings(read, name):
    """Another way of saving a table gives the same table."""
    table = read(RESAVINGS[name])

    assert stamps(table) == ["2027-01-13T10:00:00Z", "2027-01-13T10:05:00Z", "2027-01-13T10:10:00Z"]
    assert values(table) == VALUES


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("titles", "Skipped 4 lines"),
        ("a total", "1 row without a time, first on line 5 ('Total')"),
        ("a row twice", "1 repeated row"),
        ("an index", "numbers the rows"),
        ("remarks", "'Remarks'"),
    ],
)
def test_drops_are_noted(read, notes, name, note):
    """No row or column goes without a note."""
    read(RESAVINGS[name])

    assert said(notes, note)


def test_a_tidy_table_needs_no_note(read, notes):
    """Notes are kept for what deserves a look."""
    read("time,id,Radiation,empty\n2027-01-13T10:00:00Z,1,2,\n2027-01-13T10:01:00Z,2,3,\n2027-01-13T10:02:00Z,3,4,\n")

    assert notes == []


def test_names(read):
    """Padding goes, default sensors get their spelling, and repeated names are numbered."""
    table = read("Stamp, Inside  Temperature ,POWER_KW,x,x,x_2,time\n2027-01-13 10:00,1,2,3,4,5,6\n")

    assert values(table) == {
        "inside_temperature": [1], "power_kw": [2], "x": [3], "x_3": [4], "x_2": [5], "time_2": [6],
    }  # fmt: skip


def test_a_header_in_capitals(read):
    """A tidy table whose header was put in capitals has its names back."""
    assert list(read("TIME,LEE_VENT,T1\n2027-01-13 10:00,1,2\n").columns) == ["lee_vent", "t1"]


def test_group_names_tell_columns_apart(read):
    """A second header row names the columns that would otherwise repeat."""
    table = read(",North,,South,\ntime,temp,rh,temp,rh\n2027-01-13 10:00,1,2,3,4\n")

    assert list(table.columns) == ["North temp", "North rh", "South temp", "South rh"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Prix €", "±x", "Höhe"])
def test_a_few_letters_do_not_mislead_the_decoding(read, name, encoding):
    """A short file of numbers gives the same columns in each encoding that needs no option."""
    text = f"{name};time\n1.5;2027-01-13 10:00\n"

    assert list(read(text.encode(encoding)).columns) == list(read(text.encode("utf-8-sig")).columns)


def test_another_encoding(read):
    """Any other code page can be named."""
    assert list(read("시간,온도\n2027-01-13 10:00,1\n".encode("cp949"), encoding="cp949").columns) == ["온도"]


def test_a_row_cut_short(read, notes):
    """A row with too few cells is noted."""
    table = read(CLEAN + "2027-01-13T10:15:00,3")

    assert values(table)["pump"] == [1, 0, 1, None]
    assert said(notes, "ended early, first on line 5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "only a header"),
        (lines(*ROWS), "line 1: There is no header"),
        ("a,b\n1,2\n3,4\n", "--time-column"),
        ("time\n2027-01-13\n2027-01-14\n", "only one column"),
        ("time,remark\n2027-01-13,fine\n", "No column beside the time"),
        (CLEAN.replace(".", ","), "line 2: This row has 4 cells, and the header 3"),
        (lines(HEADER, *ROWS[:2], '2027-01-13T10:07:00,"1,1', ROWS[2]), "never closed"),
        ("time" + ",x" * 2000 + "\n", "over 2,000 columns"),
        ('time,a,note\n2027-01-13,1,"x\n2027-01-14,2,y"\n2027-01-15,3,z\n', "line 2: A quote"),
        ("time a,a,time b,b\n2027-01-13,1,2027-01-14,2\n", "hold different times"),
        ("time;watts\n2027-01-13;980\n2027-01-14;1.020\n", "--decimal"),
        (b"PK\x03\x04broken", "not a readable workbook"),
        (bytes(range(256)) * 9, "Save it as CSV"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(read, text, message):
    """What can't be read gets a message that names the file and the cause."""
    with pytest.raises(UserError, match=f"a.csv.*{message}"):
        read(text)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_workbook(read, notes):
    """Every sheet with readings is read, whatever types its cells have."""
    times = [datetime.fromisoformat("2027-01-13 23:55") + timedelta(minutes=5 * step) for step in range(3)]
    data = workbook(
        Cover=[["Read me"]],
        Climate=[["time", "temp", "typed"], *([time, 1.125, "2,5"] for time in times)],
        Pump=[[], [None, "Date", "Time", "pump"], *([None, time.date(), time.time(), True] for time in times)],
    )
    table = read(data)

    assert clocks(table) == ["23:55", "00:00", "00:05"]
    assert values(table) == {"temp": [1.125] * 3, "typed": [2.5] * 3, "pump": [1] * 3}
    assert said(notes, "'Cover': Skipped")
    assert list(read(data, sheet="Pump").columns) == ["pump"]


SCRAPS = [*',;\t\n\n"', "", "time", "a", "state", "entity_id", "unit", "1", "1,5", "on", "10:00", "2027-01-13", "45000"]


@given(st.sampled_from(sorted(set(RESAVINGS) - {"tabs in UTF-16"})), st.data())
def test_damaged_files(tmp_path_factory, name, data):
    """A damaged file gives a well-formed table or a message, never a traceback."""
    text = RESAVINGS[name] if isinstance(RESAVINGS[name], bytes) else RESAVINGS[name].encode()
    for _ in range(data.draw(st.integers(1, 4))):
        at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 20))
        text = text[:at] + data.draw(st.sampled_from(SCRAPS)).encode() + text[at + length :]
    (path := tmp_path_factory.getbasetemp() / "damaged.csv").write_bytes(text)
    try:
        table = read_tables([path])
    except UserError:
        return

    assert (table.times[1:] > table.times[:-1]).all()
    assert {len(column) for column in table.columns.values()} == {len(table)}
