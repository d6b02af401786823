"""What a source says about one sensor, and the reasons for having no value."""

import math
from collections.abc import Iterable
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

_PROBLEMS_NAMED = 3


class Reason(StrEnum):
    """Why a value is missing. These words are published, so they don't change."""

    TIMEOUT = "timeout"
    DISCONNECTED = "disconnected"
    REFUSED = "refused"
    BAD_REPLY = "bad reply"
    LATE = "late"
    NO_VALUE = "no value"
    NOT_FINITE = "not finite"
    DEVICE_STATUS = "device status"
    NO_HEARTBEAT = "no heartbeat"
    BAD_SCALE = "bad scale"
    NO_MESSAGE = "no message"
    STALE = "stale"
    RETAINED = "retained"
    OFFLINE = "offline"
    BAD_PAYLOAD = "bad payload"
    BAD_TIMESTAMP = "bad timestamp"
    OUT_OF_RANGE = "out of range"
    FROZEN = "frozen"
    PART_MISSING = "part missing"
    STARTING = "starting"
    COUNTER_RESET = "counter reset"


class Reading(NamedTuple):
    """A finite value, or a reason."""

    value: float | None
    reason: Reason | None = None
    detail: str = ""
    """More on the reason, for people."""
    raw: bytes = b""
    """The registers or the payload's start, as they arrived."""
    age: float = 0.0

    def rejected(self, reason: Reason, detail: str) -> "Reading":
        return Reading(None, reason, detail, self.raw)


def from_file(value: float) -> Reading:
    return Reading(value) if math.isfinite(value) else Reading(None, Reason.NO_VALUE)


def scaled(number: float, scale: float, offset: float, raw: bytes) -> Reading:
    """number × scale + offset, worked out in decimal so that 53 × 0.1 is 5.3."""
    if math.isfinite(number) and (scale != 1 or offset):
        number = float(Decimal(repr(number)) * Decimal(repr(scale)) + Decimal(repr(offset)))
    if math.isfinite(number):
        return Reading(float(number), None, "", raw)
    return Reading(None, Reason.NOT_FINITE, f"The value is {number}.", raw)


def summary(problems: Iterable[str]) -> str:
    """The first few of some sentences, and how many more there are."""
    distinct = list(dict.fromkeys(problems))
    unnamed = len(distinct) - _PROBLEMS_NAMED
    return " ".join(distinct[:_PROBLEMS_NAMED]) + (f" And {unnamed} more." if unnamed > 0 else "")
