"""Cells as numbers: decimal commas, thousands marks, units, and words for on, off and missing."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

MISSING = (
    "", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "nil", "unavailable", "unknown", "undefined",
    "missing", "-", "--", "---", "–", "—", "?",
)  # fmt: skip

_STATES = {
    **dict.fromkeys(["on", "true", "t", "yes", "y", "open", "opened", "running", "detected", "wet"], 1.0),
    **dict.fromkeys(["off", "false", "f", "no", "n", "closed", "stopped", "clear", "dry"], 0.0),
    # What spreadsheets in other languages save for TRUE and FALSE.
    **dict.fromkeys(["wahr", "waar", "vrai", "verdadero", "verdadeiro", "vero"], 1.0),
    **dict.fromkeys(["falsch", "onwaar", "faux", "falso"], 0.0),
    **dict.fromkeys(["inf", "+inf", "-inf", "infinity", "-infinity", "∞", "-∞"], math.inf),
    **dict.fromkeys(MISSING, math.nan),
}
_NUMBER = re.compile(
    r"(?P<sign>[-+−–(]?) ?(?P<digits>\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d+)?|[\d.,]*\d\.?)(?P<exponent>[eE][-+]?\d+)?"
    r"(?P<after>[-)]?) ?(?P<unit>(?:[^\W\d_]|[°%‰])[^\s:,]{0,15}(?: ?[CF]| RH)?)?"
)
_WRITTEN_WITH = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?"),
}


class Number(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. Only the likes of 1,234 differ."""

    with_point: float
    with_comma: float
    mark: str | None = None
    """The decimal mark that this cell proves."""
    unit: str | None = None


def parse_number(cell: str) -> Number | None:
    text = unicodedata.normalize("NFKC", cell.replace("º", "°")).strip().removeprefix("'")
    if (state := _STATES.get(text.casefold())) is not None:
        return Number(state, state)
    match = _NUMBER.fullmatch(text)
    if not match or (match["sign"] == "(") != (match["after"] == ")"):
        return None
    digits = re.sub(r"[ '\u2019]", "", match["digits"]) if len(match["digits"]) > 4 else match["digits"]
    sign = "-" if match["sign"] not in "+" or match["after"] else ""
    values = {
        mark: float(sign + digits.replace(other, "").replace(mark, ".") + (match["exponent"] or ""))
        for mark, other in (".,", ",.")
        if _WRITTEN_WITH[mark].fullmatch(digits) and not (match["exponent"] and other in digits)
    }
    if len(values) == 2:
        return Number(values["."], values[","], None, match["unit"])
    return next((Number(value, value, mark, match["unit"]) for mark, value in values.items()), None)


def proven_marks(numbers: Iterable[Number | None]) -> set[str]:
    return {number.mark for number in numbers if number and number.mark}
