"""Long format: which rows of a sheet belong to which sensor."""

from itertools import islice

import numpy as np
import pandas as pd

from edge_agent.files.body import Body, Cells
from edge_agent.files.columns import Column
from edge_agent.files.names import loose
from edge_agent.files.sheets import Sheet
from edge_agent.table import Floats, Ints

_VALUE_NAMES = {"state", "value", "reading", "val"}
_SENSOR_NAMES = {
    "entityid", "entity", "statisticid", "field", "measurement", "sensor", "sensorid", "sensorname", "name", "variable",
    "parameter", "metric", "tag", "tagname", "topic", "channel", "key", "point",
}  # fmt: skip
_PLACE_NAMES = {"device", "deviceid", "node", "nodeid", "location", "station", "room", "compartment", "zone", "id"}
_UNIT_NAMES = {"unit", "units", "unitofmeasurement"}
_BOOKKEEPING = {"start", "stop", "result", "table", "lastupdated", "lastreported"}


def value_column(columns: list[Column]) -> Column | None:
    return next((column for column in columns if loose(column.name) in _VALUE_NAMES), None)


def unit_column(columns: list[Column]) -> Column | None:
    return next((column for column in columns if loose(column.name) in _UNIT_NAMES), None)


def is_bookkeeping(column: Column) -> bool:
    return loose(column.name) in _BOOKKEEPING


def holds_until_changed(columns: list[Column]) -> bool:
    """Home Assistant records only changes."""
    return {"entityid", "state"} <= {loose(column.name) for column in columns}


def key_columns(columns: list[Column], stamps: Floats) -> list[Column]:
    """The columns that say which sensor or place a row is about."""
    is_influx = any(column.name == "_field" for column in columns)
    has_values = value_column(columns) is not None
    keys, unsure = [], []
    for column in columns:
        name, is_text = loose(column.name), column.is_text()
        if name in _BOOKKEEPING | _UNIT_NAMES | _VALUE_NAMES:
            continue
        if is_text and (is_influx or name in _PLACE_NAMES or (has_values and name in _SENSOR_NAMES)):
            keys.append(column)
        elif is_text or name in _SENSOR_NAMES | _PLACE_NAMES:
            unsure.append(column)
    for column in unsure:  # Any other column is a key if it tells apart the rows of a repeated stamp.
        repeats = _repeats(stamps, keys)
        if repeats > len(stamps) / 4 and _repeats(stamps, [*keys, column]) < repeats / 2:
            keys.append(column)
    if varying := [key for key in keys if len(np.unique(_identities(key))) > 1 or _is_field(key)]:
        return sorted(varying, key=lambda key: loose(key.name) in _SENSOR_NAMES and key.name != "_measurement")
    named = [key for key in keys if has_values and loose(key.name) in _SENSOR_NAMES and key.name != "_field"]
    return sorted(named, key=lambda key: key.name != "entity_id")[:1]


def stacked_key(sheet: Sheet, body: Body, stamps: Floats, keys: list[Column], columns: list[Column]) -> Column | None:
    """A key for series that follow one another under the same header. They share times, and disagree at them."""
    if len(body.headers) < 2 or _repeats(stamps, []) < len(stamps) / 20:
        return None
    sections = np.searchsorted(body.headers, body.lines) - 1
    moments = pd.DataFrame(dict(enumerate([stamps, *map(_identities, keys)])))
    groups = moments.groupby(list(moments.columns), dropna=False)
    moment = groups.ngroup().to_numpy()
    first = np.unique(moment, return_index=True)[1][moment]
    again = np.flatnonzero(sections != sections[first])
    differs, tells = np.zeros(len(again), bool), np.zeros(len(again), bool)
    for column in columns:
        later, earlier = column.rough_values()[[again, first[again]]]
        differs |= np.abs(later - earlier) > 0
        tells |= np.abs(later) + np.abs(earlier) > 0
    # Downloads that overlap agree, and a logger whose clock was set back repeats only a few of its rows.
    if differs.sum() <= tells.sum() / 2 or len(again) < len(sections) / 20:
        return None
    if titles := _titles(sheet, body):
        labels = pd.Series(np.array(titles, object)[sections])
    elif len(again) >= len(sections) / 4:
        labels = "table" + (groups.cumcount().groupby(sections).transform("max") + 1).astype(str)
    else:
        return None
    cells = Cells(len(sections))
    cells.put(0, labels)
    return Column.of("title", None, cells, {})


def _titles(sheet: Sheet, body: Body) -> list[str]:
    """For each header, the first text above it that tells it from the others, if there is one."""
    rows = [row for row, _ in islice(sheet.rows(), body.headers[-1])]
    readings_end = np.append(0, body.lines)[body.lines.searchsorted(body.headers)]
    above = [
        [cell for row in rows[start : header - 1] for cell in row if cell]
        for start, header in zip(readings_end, body.headers, strict=True)
    ]
    depth = min(map(len, above))
    for texts in zip(*(cells[len(cells) - depth :] for cells in above), strict=True):
        if len(set(texts)) > 1:
            return [text.rpartition(": ")[2].lstrip("# ") for text in texts]
    return []


def _is_field(key: Column) -> bool:
    return key.name == "_field" and label(key, 0) != "value"


def _identities(column: Column) -> Ints:
    numbers = pd.factorize(column.cells.numbers[:])[0]
    return numbers if column.cells.codes is None else np.where(numbers < 0, -2 - column.cells.codes, numbers)


def _repeats(stamps: Floats, keys: list[Column]) -> int:
    if not keys:  # Sorting takes far less memory.
        return int((np.diff(np.sort(stamps)) == 0).sum())
    return int(pd.DataFrame(dict(enumerate([stamps, *map(_identities, keys)]))).duplicated().sum())


def label(column: Column, row: int) -> str:
    if column.cells.codes is not None and (code := column.cells.codes[row]) >= 0:
        return list(column.cells.texts)[int(code)]
    number = column.cells.numbers[row]
    return "" if np.isnan(number) else f"{number:.15g}"


def labels(column: Column, rows: Ints) -> list[str]:
    """The distinct texts in those rows."""
    texts = list(column.cells.texts)
    codes = [] if column.cells.codes is None else np.unique(column.cells.codes[rows]).tolist()
    return [texts[code] for code in codes if code >= 0 and texts[code]]


def group_rows(keys: list[Column]) -> list[Ints]:
    """The rows of each combination of the keys, in the order of their first rows."""
    frame = pd.DataFrame(dict(enumerate(map(_identities, keys))))
    groups = frame.groupby(list(frame.columns)).indices.values()
    return sorted((np.asarray(rows, np.intp) for rows in groups), key=lambda rows: int(rows[0]))
