"""The shape of everything published. The JSON Schemas and the reference are generated from these types."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic needs this one on Python 3.11

# A PLC reads a flag or a quality by its place in the list, so a new one goes at the end.
Flag = Literal["provisional", "extrapolating", "unreliable", "clock", "illustrative", "simulated", "stale", "baseline"]
Quality = Literal["good", "degraded", "blind"]
AlertState = Literal["active", "clear", "unknown"]


class Readings(TypedDict):
    """Every sensor at one tick."""

    time: str
    """The tick, in UTC."""
    expires: str
    """After this time, do not act on the message."""
    values: dict[str, float | None]
    """Each sensor's value; null where it is missing."""
    missing: dict[str, str]
    """The reason for each missing value."""
    flags: NotRequired[list[Flag]]
    """Holds `clock` while the clock is untrusted, when `time` may be wrong. Otherwise the field is absent."""


class Envelope(TypedDict):
    """What every prediction carries, whatever its kind."""

    time: str
    """When the prediction was made, in UTC."""
    valid_at: str
    """The time that it is about."""
    expires: str
    """After this time, do not act on the message."""
    horizon_min: int
    """Minutes from `time` to `valid_at`."""
    quality: Quality
    """`blind` if more than half of the model's sensors are missing. `degraded` if any is missing, or if there is a flag
    other than `provisional`, `simulated` and `baseline`."""
    missing: list[str]
    """The sensors that the model reads and did not get."""
    flags: list[Flag]
    """Reasons for caution."""
    model: str
    """The model's id, which changes with its contents."""


class Reason(TypedDict):
    """A sensor or a part of the calendar that affected the answer."""

    sensor: str
    """The input's name."""
    value: float
    """Its value."""
    weight: float
    """How much it raises the natural-log odds of `interval`. A negative weight speaks against that interval."""
    effect: NotRequired[float]
    """How much it adds to `expected`, in the prediction's unit."""
    label: NotRequired[str]
    """What people call it."""
    kw: NotRequired[float]
    """If it is a load: what it draws at that value."""


class EnergyValues(TypedDict):
    interval: int
    """The most probable interval, counted from 0."""
    low: float | None
    """Its lower edge, included; null for an open end."""
    high: float | None
    """Its upper edge; null for an open end."""
    unit: str
    """The unit of the edges and of `expected`."""
    probability: float
    """The probability of `interval`."""
    posterior: list[float]
    """The probability of each interval."""
    edges: list[float]
    """The boundaries between the intervals."""
    expected: float
    """The expected demand."""
    because: list[Reason]
    """Up to three inputs that affected the answer most."""


class Estimate(TypedDict):
    """One target's value, with an 80% band."""

    value: float | None
    """The estimate; null where the model can give none."""
    low: float | None
    """The lower end of the band."""
    high: float | None
    """The upper end of the band."""
    unit: str | None
    """The target's unit, where known."""


class EstimateValues(TypedDict):
    values: dict[str, Estimate]
    """The estimate for each target."""


class RiskValues(TypedDict):
    target: str
    """The node that is reported."""
    state: str
    """Its most probable state."""
    probability: float
    """The probability of `state`."""
    states: list[str]
    """All of its states."""
    posterior: list[float]
    """The probability of each state."""
    evidence: dict[str, str | None]
    """The state of each measured node; null if it has too few readings."""


class EnergyPrediction(Envelope, EnergyValues):
    """A prediction of an `energy` model."""


class EstimatePrediction(Envelope, EstimateValues):
    """A prediction of a `climate` or `sequence` model."""


class RiskPrediction(Envelope, RiskValues):
    """A prediction of a `risk` model."""


class Shed(TypedDict):
    """A load to switch off."""

    load: str
    """Its name in `loads`."""
    kw: float | None
    """What it draws now; null until that is known."""


class CurveDay(TypedDict):
    """The rest of today, or tomorrow."""

    date: str
    """The date, in the site's time zone."""
    hours: float
    """How much of it the curve covers."""
    kwh: float
    """The expected energy in those hours, minus any export."""
    kwh_low: float
    """The lower end of its 80% band."""
    kwh_high: float
    """The upper end."""
    peak_kw: float
    """The expected highest step."""
    over_limit: float
    """The chance that at least one step passes its limit."""
    cost: float | None
    """The expected cost, without the demand charge; null unless every hour has a price."""


class CurveValues(TypedDict):
    start: str
    """The start of the first step, which is the present block."""
    step_min: int
    """The length of a step."""
    unit: str
    """The unit of `expected` and the quantiles."""
    expected: list[float]
    """The expected mean of each step, to the end of tomorrow. Export is negative."""
    q10: list[float]
    """One step in ten falls below this."""
    q50: list[float]
    """The median."""
    q90: list[float]
    """One step in ten lies above this."""
    over_limit: list[float]
    """The chance that each step passes its limit; 0 where none applies."""
    days: list[CurveDay]
    """Today and tomorrow."""
    unplanned: dict[str, list[list[str]]]
    """For each plan, the start and end of each time in which it is missing. The band is wider there."""


class CurvePrediction(Envelope, CurveValues):
    """The curve of an `outlook` model. `missing` names the plans that it had to do without."""


class Demand(TypedDict):
    """The present billing block."""

    time: str
    """The tick, in UTC."""
    expires: str
    """After this time, do not act on the message."""
    block_start: str
    """When the block began."""
    block_end: str
    """When the block ends."""
    limit_kw: float | None
    """The limit that applies to this block; null where none does."""
    mean_kw: float | None
    """The block's mean import so far."""
    projected_kw: float | None
    """The block's mean at its end, if the present demand goes on."""
    headroom_kw: float | None
    """The load that can be added for the rest of the block within the limit. If negative, the load to shed."""
    shed: list[Shed] | None
    """The fewest loads, in the site's order, to switch off now so that the block stays under its limit."""
    savable: bool | None
    """False if the block passes its limit even with every load off that may be shed."""
    month_peak_kw: float | None
    """The highest mean of a closed block in this calendar month, billed or not."""
    billed_peak_kw: NotRequired[float | None]
    """The same without the blocks that have `limit = false`. This is the peak of `cost`, the page and the statement."""
    billed_peak_start: NotRequired[str | None]
    """When that block began."""
    probability: float | None
    """The chance that this block, or one in the next hour, passes the limit. A planned peak counts 15 minutes
    earlier."""
    method: Literal["model", "projection", "plan"]
    """Where `probability` comes from."""


class LoadNow(TypedDict):
    """One load."""

    kw: float | None
    """What it draws now, by its switch or level. Negative for a generator."""
    kwh: float | None
    """The energy that it has used, or a generator has made. It only rises."""
    fits: bool | None
    """Whether it may start now within the limit or, if it is running, stay on."""
    shed: bool | None
    """Whether the `demand` topic names it in `shed`."""


class Loads(TypedDict):
    """What each load draws."""

    time: str
    """The tick, in UTC."""
    expires: str
    """After this time, do not act on the message."""
    loads: dict[str, LoadNow]
    """Each load, by the name of its sensor. Loads that always switch together count as one, named `a+b`."""
    other_kw: float | None
    """The meter's reading minus the kW of all known loads."""


class Usage(TypedDict):
    """Energy and its cost in a span. A sum covers the time that is known, and is null if there is none."""

    kwh: float | None
    """The energy that was bought."""
    export_kwh: float | None
    """The energy that was sold."""
    cost: float | None
    """The cost of the bought energy, minus what the sold energy earned. It does not include the demand charge."""
    missing_hours: float | None
    """Time with no reading, which is in none of the sums."""
    excluded_hours: float | None
    """Time that `meter_suspect` or `exclude` keeps out of the sums."""
    unpriced_hours: float | None
    """Time with no price, which is in `kwh` and not in `cost`."""


class UsageSoFar(Usage):
    """From a local midnight up to this minute."""

    start: str | None
    """That midnight, in UTC."""


class MonthSoFar(UsageSoFar):
    """This calendar month, up to this minute."""

    peak_kw: float | None
    """The highest mean of a closed block in which demand is billed."""
    peak_start: str | None
    """When that block began."""
    demand_charge: float | None
    """What that peak costs."""


class Expected(TypedDict):
    """These need an outlook of the meter, and are null without one."""

    kwh: float | None
    """The energy bought, minus the energy sold."""
    cost: float | None
    """Null until all of the day has a price."""


class Cost(TypedDict):
    """Energy and money so far, for a tariff with prices."""

    time: str
    """The tick, in UTC."""
    expires: str
    """After this time, do not act on the message."""
    currency: str
    """The unit of every cost, from the tariff."""
    today: UsageSoFar
    """Today so far."""
    month: MonthSoFar
    """This month so far."""
    tomorrow: Expected
    """What tomorrow is expected to take."""
    cost_per_peak_kw: float | None
    """What each kW above the month's peak would add: the tariff's `demand_charge`."""
    new_peak_cost: float | None
    """What the block in progress will add to the demand charge, if the present demand goes on."""
    detail: str | None
    """What the month's figures leave out, or why there are none."""


class Alert(TypedDict):
    """One alert."""

    state: AlertState
    """`unknown` whenever the daemon can't tell."""
    since: NotRequired[str]
    """When the fault began, which can be before the alert was raised."""
    detail: NotRequired[str]
    """A sentence for people."""
    sensors: NotRequired[list[str]]
    """The sensors concerned."""
    models: NotRequired[list[str]]
    """The models concerned."""
    excess_kw: NotRequired[float]
    """How far the meter is above what the sensors explain. For a planned peak, how far the demand is above the
    limit."""
    at: NotRequired[str]
    """When the block of a planned peak begins."""
    because: NotRequired[list[str]]
    """The loads whose plans cause that peak."""
    noticeable_kw: NotRequired[float]
    """The smallest lasting load that this alert can notice."""


class Alerts(TypedDict):
    """Every alert, by its fixed name."""

    time: str
    """The tick, in UTC."""
    expires: str
    """After this time, do not act on the message."""
    peak_likely: Alert
    """The tariff's limit will probably be passed within the hour."""
    peak_imminent: Alert
    """The block in progress will pass its limit unless load is shed now."""
    meter_suspect: Alert
    """The meter's readings are not believed, and stay out of training, billing and scores."""
    unexpected_demand: Alert
    """The meter has stepped up with no known cause, or stays above or below what the sensors explain."""
    load_fault: Alert
    """A device is on and draws nothing, is off and still draws, or draws clearly less than it did."""
    sensor_dead: Alert
    """A sensor has been missing for a while."""
    sensor_drift: Alert
    """A probe stays away from what a climate model expects."""
    model_unreliable: Alert
    """A model is losing to its baseline, or the demand is no longer what it learned."""
    model_stale: Alert
    """A model's training data is too old, for example because the nightly training keeps failing."""


ALERT_NAMES = tuple(name for name in Alerts.__annotations__ if name not in ("time", "expires"))


def subjects_of(alert: Mapping[str, Any]) -> list[str]:
    """The sensors or models for which an alert begins and ends one by one."""
    return [*alert.get("sensors", ()), *alert.get("models", ())]


class SourceHealth(TypedDict):
    """A Modbus bus, or a broker that sensors publish to."""

    state: Literal["ok", "degraded", "down"]
    """`degraded` when some of its devices don't answer."""
    detail: str | None
    """What is wrong."""


class OutputHealth(TypedDict):
    """One output, such as the broker of `[mqtt]`."""

    connected: bool
    """Whether the broker has accepted the connection."""
    detail: str | None
    """Why it is not connected."""
    depth: int
    """Ticks in the outbox that still wait for this output."""
    dropped: int
    """Ticks that this output will never get. The count is kept across restarts."""


class StorageHealth(TypedDict):
    """The state folder."""

    state: Literal["ok", "failing"]
    """Whether the last write succeeded."""
    detail: str | None
    """What is wrong, or what was set aside."""
    dropped: int
    """Ticks that could not be stored. The count is kept across restarts."""


class LiveScore(TypedDict):
    """How one horizon has done lately, beside its baseline."""

    count: int
    """The predictions that were scored."""
    metric: str
    """What `loss` measures."""
    loss: float
    """The model's mean loss."""
    baseline: str
    """The baseline's name."""
    baseline_loss: float
    """The baseline's mean loss."""
    accuracy: float | None
    """The share of right intervals."""
    baseline_accuracy: float | None
    """The baseline's share of right intervals."""


class ModelHealth(TypedDict):
    """One model."""

    kind: str
    """The model's kind."""
    state: Literal["learning", "training", "predicting", "failed"]
    """`learning` and `training` come before the first model."""
    detail: str | None
    """What it waits for, or how its last training went."""
    days_needed: float | None
    """Days of data still needed for the first training."""
    progress: float | None
    """The share of that data which is recorded."""
    waits_for: NotRequired[list[str]]
    """The sensors that hold up the first training because they have no usable reading. Absent if there are none."""
    model: str | None
    """The id of the model in use."""
    trained_to: str | None
    """The end of its training data."""
    scores: dict[str, LiveScore]
    """Live scores, by `now`, `15min` and so on."""


class PlanHealth(TypedDict):
    """One plan."""

    state: Literal["ok", "failing", "short", "stale", "absent"]
    """`ok` has values to the end of tomorrow, and `short` lacks some. `failing` has them all, but its source has a
    problem. `stale` is older than `max_age`. `absent` has no value from now on."""
    detail: str | None
    """What is wrong."""
    until: str | None
    """How far its values reach without a gap; null if it has no value now."""
    received: str | None
    """When it last arrived from its source."""


class ClockHealth(TypedDict):
    """The gateway's clock."""

    synchronised: bool
    """Whether a time source, such as NTP, has set it."""
    trusted: bool
    """Whether it is synchronised, or at least not earlier than the last stored tick."""


class Health(TypedDict):
    """The daemon's own state."""

    time: str
    """The tick, in UTC."""
    expires: str
    """After this time, do not act on the message."""
    version: str
    """The release of edge-agent."""
    ticks: int
    """Ticks since the daemon started."""
    clock: ClockHealth
    """The gateway's clock."""
    sources: dict[str, SourceHealth]
    """Each bus and sensor broker."""
    outputs: dict[str, OutputHealth]
    """Each output, with its outbox depth."""
    storage: StorageHealth
    """The state folder."""
    models: dict[str, ModelHealth]
    """Each model's state and live score."""
    plans: NotRequired[dict[str, PlanHealth]]
    """The state of each plan."""
    reload_refused: NotRequired[str]
    """Why the site file on disk was refused, until a reload succeeds. Paths and URLs are only in the log."""
