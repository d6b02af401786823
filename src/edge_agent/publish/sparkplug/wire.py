"""The part of the Sparkplug B payload that an edge node needs, described to protobuf at import time."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

REBIRTH = "Node Control/Rebirth"
BAD_QUALITY, GOOD_QUALITY = 0, 192


class Type(IntEnum):
    INT32 = 3
    INT64 = 4
    DOUBLE = 10
    BOOLEAN = 11
    STRING = 12
    DATE_TIME = 13


_VALUE_FIELDS = {
    Type.INT64: "long_value",
    Type.DOUBLE: "double_value",
    Type.BOOLEAN: "boolean_value",
    Type.STRING: "string_value",
    Type.DATE_TIME: "long_value",
}

# Each field's number and type; a list marks a repeated one.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "PropertyValue": {"type": (1, "uint32"), "int_value": (3, "uint32"), "string_value": (8, "string")},
    "PropertySet": {"keys": (1, ["string"]), "values": (2, ["PropertyValue"])},
    "Metric": {
        "name": (1, "string"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "long_value": (11, "int64"),  # The same bytes as the specification's uint64, and it takes negative values.
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "string"),
    },
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, ["Metric"]), "seq": (3, "uint64")},
}


def _payload_class() -> Any:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            label = field_type.LABEL_REPEATED if isinstance(kind, list) else field_type.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            item = kind[0] if isinstance(kind, list) else kind
            if item in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{item}"
            else:
                field.type = getattr(field_type, f"TYPE_{item.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _payload_class()


class Metric(NamedTuple):
    name: str
    type: Type
    value: float | int | str | None
    quality: int | None = None
    unit: str | None = None


def milliseconds(time: float) -> int:
    return max(0, round(time * 1000))


def encode_death(bd_seq: int) -> bytes:
    payload = _Payload()
    _add(payload, Metric("bdSeq", Type.INT64, bd_seq))
    return bytes(payload.SerializeToString())


def encode(metrics: Iterable[Metric], *, sent_at: float, taken_at: float, seq: int, historical: bool = False) -> bytes:
    payload = _Payload(timestamp=milliseconds(sent_at), seq=seq)
    timestamp = milliseconds(taken_at)
    for metric in metrics:
        added = _add(payload, metric)
        added.timestamp = timestamp
        if historical:
            added.is_historical = True
    return bytes(payload.SerializeToString())


def _add(payload: Any, metric: Metric) -> Any:
    # The specification discourages the type in data messages, but Tahu's JavaScript decoder needs it for the value.
    added = payload.metrics.add(name=metric.name, datatype=metric.type)
    if metric.value is None:
        added.is_null = True
    else:
        setattr(added, _VALUE_FIELDS[metric.type], metric.value)
    if metric.quality is not None:
        added.properties.keys.append("Quality")
        added.properties.values.add(type=Type.INT32, int_value=metric.quality)
    if metric.unit:
        added.properties.keys.append("engUnit")
        added.properties.values.add(type=Type.STRING, string_value=metric.unit)
    return added


def asks_for_rebirth(command: bytes) -> bool:
    try:
        metrics = _Payload.FromString(command).metrics
    except DecodeError:
        return False
    return any(metric.name == REBIRTH and metric.boolean_value for metric in metrics)
