"""Dataclasses as JSON's own types."""

import math
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

INLINE = {"json": "inline"}  # a field's metadata: its own fields go among its owner's
OMITTED = {"json": "omitted"}


def without(*names: str) -> dict[str, Any]:
    """A field's metadata: these fields of its own are left out."""
    return {"without": names}


def to_json_types(value: Any, left_out: Collection[str] = ()) -> Any:
    """Converts dataclasses to dicts, tuples to lists, and NaN and infinity to None."""
    if is_dataclass(value):
        converted: dict[str, Any] = {}
        for each in fields(value):
            if each.metadata != OMITTED and each.name not in left_out:
                item = to_json_types(getattr(value, each.name), each.metadata.get("without", ()))
                converted |= (item or {}) if each.metadata == INLINE else {each.name: item}
        return converted
    if isinstance(value, Mapping):
        return {key: to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_types(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
