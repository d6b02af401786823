"""Times that are spread over columns, written as intervals, or damaged on the way."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from edge_agent.core.errors import UserError
from tests.files.tables import clocks, said, values

HOUR = timedelta(hours=1)
TIMES = [datetime(2027, 1, 30, 1, tzinfo=UTC) + number * HOUR for number in range(72)]
STARTS = [time - HOUR for time in TIMES]
MADRID = ZoneInfo("Europe/Madrid")


def text_of(header, pattern, times=TIMES, separator=","):
    """`pattern` may use the time `t`, the start `s` of the hour that it ends, and that hour's number `n` from 1."""
    stamps = (pattern.format(t=time, s=time - HOUR, n=(time - HOUR).hour + 1) for time in times)
    return f"{header}{separator}x\n" + "".join(f"{stamp}{separator}{row}\n" for row, stamp in enumerate(stamps))


def assert_same(table, times=TIMES):
    assert table.times.tolist() == [time.timestamp() for time in times]
    assert values(table) == {"x": list(range(len(times)))}


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("Year,Month,Day,Hour", "{t.year},{t.month},{t.day},{t.hour}"),
        ("Site 4\nDay,Month,Year,Hour,Minute", "{t:%d,%b,%y,%H,%M}"),
        ("Jahr,Monat,Tag,Uhrzeit", "{t:%Y,%m,%d,%H:%M}"),
        ("YEAR,DOY,HHMM", "{t:%Y,%j},{t.hour}00"),
        ("year,month,day,hour", "{t:%Y.0,%m.0,%d.0,%H.0}"),
        ("Fecha,Hora", "{t:%d/%m/%Y},{t.hour}"),
        ("Date,Time,AM/PM", "{t:%F,%I:%M,%p}"),
        ("Time,Offset", "{s:%F %T},-01:00"),
    ],
)
def test_times_in_parts(read, header, pattern):
    """Each way to spread a time over cells gives that time."""
    assert_same(read(text_of(header, pattern)))


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("Fecha,Hora", "{s:%d/%m/%Y},{n}"),
        ("# YYYYMMDD,HH", "{s:%Y%m%d},{n:4}"),
        ("Year,Month,Day,Hour", "{s:%Y,%m,%d},{n}"),
        ("Loppuaika,Alkuaika", "{t:%F %R},{s:%F %R}"),
        ("Interval end", "{t:%F %R}"),
        ("Date,Hour ending", "{s:%F},{n}"),
        ("enddate,startdate", "{t:%F %R},{s:%F %R}"),
        ("Van (datum),Van (tijd),Tot (datum),Tot (tijd)", "{s:%d-%m-%Y,%T},{t:%d-%m-%Y,%T}"),
        ("Start date,End date,Start time,End time", "{s:%F},{t:%F},{s:%R},{t:%R}"),
        ("Period", "{s:%d.%m.%Y %H:%M} - {t:%d.%m.%Y %H:%M}"),
        ("From - To", "{s:%m/%d/%Y %I:%M %p} to {t:%I:%M %p}"),
        ("Period", "{s:%FT%RZ}/{t:%FT%RZ}"),
        ("Period", "{s:%F %R}-{t:%R}"),
        ("Date,Time", "{s:%F,%R}-{n}:00"),
        ("Date,Period", "{s:%F,%R} – {t:%R}"),
        ("DATE,START TIME,END TIME", "{s:%F,%R,%H}:59"),
    ],
)
def test_intervals(read, header, pattern):
    """Each way to write an interval gives its start, and its length."""
    assert_same(read(text_of(header, pattern)), STARTS)
    assert_same(read(text_of(header, pattern), conversions={"x": "kWh"}), STARTS)


@pytest.mark.parametrize(
    ("header", "pattern", "separator"),
    [
        ("date time", "{t:%F %T}", " "),
        ("House 2, east\n\nDate and time    ", "{t:%m/%d/%Y  %I:%M %p}", "    "),
        ("#YY MM DD hh mm", "{t:%Y %m %d %H %M}", "  "),
    ],
)
def test_spaces_between_columns(read, header, pattern, separator):
    """A logger's aligned text needs no separator."""
    assert_same(read(text_of(header, pattern, separator=separator)))


def test_a_blank_among_spaces(read):
    """A blank would shift the readings after it into the wrong columns."""
    rows = ["2027-01-30 10:00  1  2", "2027-01-30 10:05     2", "2027-01-30 10:10  1  2"]
    with pytest.raises(UserError, match=r"line 3: .*which is missing"):
        read("\n".join(["time  a  b", *rows]))


def test_columns_that_only_look_like_parts(read):
    """Beside a whole stamp, or in a daily table, columns named for parts of the time are readings."""
    beside = read(text_of("time,year,month,day,hour", "{t:%F %R,%Y,%m,%d,%H}"))
    daily = read(text_of("date,hour,min,max", "{t:%F},14,3,21", TIMES[::24]))

    assert list(beside.columns) == ["year", "month", "day", "hour", "x"]
    assert (list(daily.columns), set(clocks(daily))) == (["hour", "min", "max", "x"], {"00:00"})


def test_a_date_once_a_day(read):
    """A date that only its day's first row shows holds for the rest."""
    table = read("Date,Time,x\n2027-01-30,22:00,0\n,22:30,1\n,23:00,2\n2027-01-31,00:00,3\n,00:30,4\n")

    assert_same(table, [TIMES[21] + hours * HOUR for hours in (0, 0.5, 1, 2, 2.5)])


def test_a_row_for_each_day(read, notes):
    """A utility's table with the times across is unfolded, and its last column ends the day."""
    header = ",".join(["Date", *(f"{time:%R}" for time in TIMES[:24]), "Total"])
    days = [",".join([f"{TIMES[row]:%F}", *map(str, range(row, row + 24)), "99"]) for row in (0, 24, 48)]

    assert_same(read("\n".join([header, *days]), renames={"value": "x"}))
    assert said(notes, "'Total'")


@pytest.mark.parametrize("start", [datetime(2027, 3, 27, tzinfo=UTC), datetime(2027, 10, 30, tzinfo=UTC)])
@pytest.mark.parametrize("end_follows_the_change", [True, False])
def test_intervals_through_daylight_saving(read, start, end_follows_the_change):
    """An interval at the change keeps its length, however its end is written."""
    ends = [start + number * HOUR for number in range(48)]
    rows = ["period,x"]
    for number, end in enumerate(ends):
        begins = (end - HOUR).astimezone(MADRID)
        rows.append(
            f"{begins:%F %R} - {end.astimezone(MADRID) if end_follows_the_change else begins + HOUR:%R},{number}"
        )

    assert_same(read("\n".join(rows), timezone="Europe/Madrid"), [end - HOUR for end in ends])


def test_a_repeated_hour_needs_its_zone(read):
    """Without the zone, half of the autumn night's repeated hour would be lost."""
    times = [(datetime(2027, 10, 30, tzinfo=UTC) + number * HOUR).astimezone(MADRID) for number in range(48)]
    text = text_of("time", "{t:%F %R}", times)

    with pytest.raises(UserError, match=r"2027-10-31 02:00:00 comes twice.*--timezone"):
        read(text)
    with pytest.raises(UserError, match="comes twice"):
        read(text, assumed_timezone="+01:00")
    assert len(read(text, timezone="UTC")) == 47
    assert len(read(text, assumed_timezone="Europe/Madrid")) == 48


def test_a_days_total_is_not_midnight(read, notes):
    """A total under a bare date neither replaces midnight's reading nor adds one."""
    rows = text_of("time", "{t:%F %R}").splitlines()
    rows.insert(48, "2027-01-31,999")
    rows.insert(24, "2027-01-30,999")

    assert_same(read("\n".join(rows)))
    assert said(notes, "Dropped 2 rows with a date but no time")


def test_dates_half_swapped_by_a_spreadsheet(read):
    """Days 1 to 12 with day and month swapped are refused, though each is a real date."""
    rows = [f"{f'03/{day:02}' if day <= 12 else f'{day}/03'}/2027 10:00,1" for day in range(1, 29)]

    with pytest.raises(UserError, match=r"line 3: .*day and month were swapped"):
        read("\n".join(["time,x", *rows]))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("{t:%F %I:%M}", "no AM or PM"), ("{t:%M:%S}.0", "A spreadsheet has cut"), ("1.80E+12", "A spreadsheet has cut")],
)
def test_damaged_times(read, pattern, message):
    """Stamps that have lost a part are refused, with the cause."""
    with pytest.raises(UserError, match=message):
        read(text_of("time", pattern))


def test_rows_run_together(read, notes):
    """One line garbled by a power cut costs that line, and not the file."""
    rows = text_of("time", "{t:%F %R}", [TIMES[0] + number * HOUR for number in range(200)]).splitlines()
    rows[50:52] = [rows[50] + rows[51]]

    assert len(read("\n".join(rows))) == 198
    assert said(notes, "Dropped 1 row with more cells than the header, first on line 51")


@pytest.mark.parametrize(("header", "stamp"), [("time", "2027-01-30 {}:00"), ("year,month,day,hour", "2027,1,30,{}")])
def test_columns_that_change(read, header, stamp):
    """Readings below a new header go by its names."""
    lines = [f"{header},a,b", *(f"{stamp.format(hour)},1,2" for hour in (10, 11))]
    lines += [f"{header},c,b,a", *(f"{stamp.format(hour)},3,2,1" for hour in (12, 13))]

    assert values(read("\n".join(lines))) == {"a": [1] * 4, "b": [2] * 4, "c": [None, None, 3, 3]}


def test_an_interval_is_not_moved_twice(read):
    """Energy over a written interval starts where it says, even with --interval-end."""
    text = text_of("From - To", "{s:%F %R} - {t:%R}")

    assert_same(read(text, conversions={"x": "kWh"}, interval_end=True), STARTS)
