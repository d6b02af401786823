"""One sheet as tables of readings: one table if it is wide, and one for each sensor if it is long."""

from dataclasses import replace

import numpy as np

from edge_agent.core.default_sensors import DEFAULT_SENSORS
from edge_agent.core.times import DAY, MINUTE, format_duration
from edge_agent.files import series
from edge_agent.files.body import Body, read_body
from edge_agent.files.columns import Column, ColumnReader
from edge_agent.files.day_rows import unfold_days
from edge_agent.files.joining import Part, in_order
from edge_agent.files.layout import Layout, find_layout, next_table
from edge_agent.files.names import from_header, loose, respell
from edge_agent.files.numbers import proven_marks
from edge_agent.files.options import DECIMAL_MARKS, Note, ReadOptions, counted, ignore
from edge_agent.files.periods import period_length
from edge_agent.files.sheets import MAX_COLUMNS, Sheet
from edge_agent.files.split_times import join_time_columns
from edge_agent.files.timeline import Timeline, find_timeline
from edge_agent.files.units import conversion_for
from edge_agent.table import Ints, Table

_ROW_NUMBER_NAMES = {"", "#", "no", "nr", "index", "row", "record", "id", "entryid", "unnamed0"}


def read_parts(sheet: Sheet, options: ReadOptions, note: Note) -> tuple[list[Part], Sheet | None]:
    """The sheet's first table, and the rest of the sheet if another table follows."""
    if not options.time_column:
        sheet = join_time_columns(unfold_days(sheet, note), note)
    layout = find_layout(sheet, options, note)
    if (end := next_table(sheet, layout)) is None:
        return _read_table(sheet, layout, options, note), None
    first, rest = sheet.between(0, end), sheet.between(end)
    note(f"A table with other columns starts on line {first.line_count + 1}.")
    return _read_table(first, find_layout(first, options, ignore), options, note), rest


def _read_table(sheet: Sheet, layout: Layout, options: ReadOptions, note: Note) -> list[Part]:
    chosen_mark = DECIMAL_MARKS[options.decimal] if options.decimal else None
    body, timeline, columns, marks = _read_columns(sheet, layout, chosen_mark, options, note)
    timeline, columns = _with_periods(timeline, columns, note)
    reader = ColumnReader(sheet, body.lines, marks, chosen_mark, note)
    columns = _distinct(_without_row_numbers(columns, layout, note), note)
    keys = series.key_columns(columns, timeline.walls)
    if channel := series.stacked_key(sheet, body, timeline.walls, keys, columns):
        keys = [channel, *keys]
    if keys:
        parts = _long_parts(columns, keys, timeline, reader)
    else:
        parts = [_part({column.name: column for column in columns}, slice(None), timeline, reader)]
    if not (parts := [part for part in parts if part.table.columns and len(part.table)]):
        raise sheet.error("No column beside the time holds readings. Export numbers, or states such as on and off.")
    if not layout.is_tidy:
        parts = [replace(part, table=respell(part.table, DEFAULT_SENSORS)) for part in parts]
    if series.holds_until_changed(columns):
        end = _end_of_export([part.table for part in parts])
        return [replace(part, holds_until=end) for part in parts]
    # What a file says of itself comes first, since the options are for all files.
    edge = layout.stamped_at or ("start" if options.interval_start else "end" if options.interval_end else None)
    has_energy = any(conversion_for(unit).energy == "step" for unit in options.conversions.values())
    if not edge and has_energy and not timeline.has_clock.any():
        edge = "start"  # The energy beside a bare date is that day's.
    if parts[0].stamped_at or edge == "end":
        note("Each row is stamped at the start of its interval.")
    return [replace(part, stamped_at=part.stamped_at or edge) for part in parts]


def _read_columns(
    sheet: Sheet, layout: Layout, chosen_mark: str | None, options: ReadOptions, note: Note
) -> tuple[Body, Timeline, list[Column], set[str]]:
    # Beside any decimal comma, a cell with a point is kept as text, to be judged with the rest of its column.
    mark = chosen_mark or ("," if "," in layout.marks else ".")
    notes: list[str] = []
    body, stamps = read_body(sheet, layout, mark, notes.append)
    columns = [Column.of(layout.names[at], layout.units[at], cells, layout.words) for at, cells in body.columns.items()]
    marks = layout.marks.union(*(proven_marks(column.parsed) for column in columns))
    if "," in marks and not layout.marks and not chosen_mark:  # The first decimal comma came late.
        del body, stamps, columns
        return _read_columns(sheet, replace(layout, marks=marks), None, options, note)
    for text in notes:
        note(text)
    return body, find_timeline(sheet, layout, stamps, body.lines, options, note), columns, marks


def _with_periods(timeline: Timeline, columns: list[Column], note: Note) -> tuple[Timeline, list[Column]]:
    """Beside bare dates, a column may number the periods of each day."""
    days = timeline.walls / DAY
    for column in columns if (days == np.floor(days)).all() else ():
        numbers = column.rough_values()
        if length := period_length(column.name, numbers[~np.isnan(numbers)]):
            note(f"{column.name!r} was read as numbering the day's periods of {format_duration(length)}, from 1.")
            if unnumbered := int(np.isnan(numbers).sum()):
                note(f"Dropped {counted(unnumbered, 'row')} without such a number.")
            return timeline.in_periods(numbers, length), [other for other in columns if other is not column]
    return timeline, columns


def _without_row_numbers(columns: list[Column], layout: Layout, note: Note) -> list[Column]:
    kept = []
    for column in columns:
        if not column.name and not column.cells.filled().any():
            continue
        may_count = loose(column.name) in _ROW_NUMBER_NAMES and not layout.is_tidy and len(column.cells.numbers) > 1
        if may_count and (np.abs(np.diff(column.cells.numbers)) == 1).mean() > 0.9 and np.ptp(column.cells.numbers) > 1:
            note(f"Dropped the column {column.name!r}, which numbers the rows.")
        else:
            kept.append(column)
    return kept


def _distinct(columns: list[Column], note: Note) -> list[Column]:
    """The columns, each with a name of its own."""
    taken, kept = {"time", "", *(column.name for column in columns)}, dict[str, Column]()
    for column in columns:
        name = column.name
        if name in kept or name in ("time", ""):
            numbered = (f"{column.name or 'unnamed'}_{number}" for number in range(2 if name else 1, MAX_COLUMNS + 2))
            name = next(name for name in numbered if name not in taken)
            taken.add(name)
            note(
                f"A column {f'repeats the name {column.name!r}' if column.name else 'has no name'}. It is now {name!r}."
            )
        kept[name] = replace(column, name=name)
    return list(kept.values())


def _part(columns: dict[str, Column], rows: slice | Ints, timeline: Timeline, reader: ColumnReader) -> Part:
    if texts := [name for name, column in columns.items() if column.is_text(rows)]:
        names = ", ".join(map(repr, texts))
        reader.note(f"Dropped {counted(len(texts), 'column')} of text: {names}. --word gives a state its number.")
    read = {name: reader.read(column, name, rows) for name, column in columns.items() if name not in texts}
    table = Table(
        timeline.times(rows, reader.note),
        {name: values for name, (values, _) in read.items()},
        timeline.zone,
        {name: unit for name, (_, unit) in read.items() if unit},
    )
    if (lengths := timeline.lengths_at(rows, table.times)) is not None:
        lengths = in_order(Table(table.times, {"lengths": lengths}), ignore).columns["lengths"]
    return Part(reader.sheet.name, in_order(table, reader.note), None if lengths is None else "start", lengths)


def _long_parts(columns: list[Column], keys: list[Column], timeline: Timeline, reader: ColumnReader) -> list[Part]:
    """A part for each sensor or place. Its value column takes its name, and any other column `NAME.COLUMN`."""
    key_names = [key.name for key in keys]
    value, unit = series.value_column(columns), series.unit_column(columns)
    others = [column for column in columns if column not in (*keys, value, unit)]
    reader.note(f"Read as long format, with columns for each {' and '.join(map(repr, key_names))}.")
    if unused := [column for column in others if series.is_bookkeeping(column) or column.is_text()]:
        names = ", ".join(repr(column.name) for column in unused)
        reader.note(f"Dropped {counted(len(unused), 'column')} without readings: {names}.")
    others = [column for column in others if column not in unused]
    groups = series.group_rows(keys)
    if len(groups) * (len(others) + bool(value)) > MAX_COLUMNS:
        raise reader.sheet.error(f"{key_names[0]!r} names over {MAX_COLUMNS:,} sensors. Export fewer.")
    parts = []
    for rows in groups:
        name = from_header(".".join(filter(None, (series.label(key, rows[0]) for key in keys)))) or "unnamed"
        named = {f"{name}.{column.name}": column for column in others if column.cells.filled(rows).any()}
        if len(units := series.labels(unit, rows) if unit else []) > 1:
            raise reader.sheet.error(f"{name!r} mixes units: {' and '.join(units)}. Use one.")
        if value:
            named["time_2" if name == "time" else name] = replace(value, unit=units[0] if units else value.unit)
        parts.append(_part(named, rows, timeline, reader))
    return parts


def _end_of_export(tables: list[Table]) -> float:
    """The export may have gone on after its last change, for as long as it was ever silent."""
    times = np.unique(np.concatenate([table.times for table in tables]))
    return float(times[-1] + np.diff(times).max(initial=10 * MINUTE))
