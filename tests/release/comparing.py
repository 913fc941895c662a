"""Comparing today's JSON with the release's. Today's may always have more fields.

`surface/fields.json` holds `fields_of` each document as the release wrote it. Keys that depend on the host,
such as the names of its languages, are left out.
"""

import json

from tests.release.using import HERE

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def fields_of(value, path="$"):
    """Each field's path and JSON type. A null shows only that the field is there, so its type is `any`."""
    found = {path: _TYPES.get(type(value), "any")}
    if isinstance(value, dict):
        parts = [(f"{path}.{key}", part) for key, part in value.items()]
    else:
        parts = [(f"{path}[]", part) for part in value] if isinstance(value, list) else []
    for inner_path, part in parts:
        for field, kind in fields_of(part, inner_path).items():
            if found.get(field, "any") == "any":
                found[field] = kind
    return found


def lost_fields(released, value):
    now = fields_of(value)
    return [
        f"{field} was {kind}, and is {now.get(field, 'gone')}"
        for field, kind in released.items()
        if field not in now or (now[field] != kind and "any" not in (kind, now[field]))
    ]


def assert_keeps_fields(name, value):
    """Fail unless `value` has every field, with its type, that the release's document of this name had."""
    released = json.loads((HERE / "surface" / "fields.json").read_text())[name]
    assert not (lost := lost_fields(released, value)), f"{name}: {'; '.join(lost)}"


def trimmed(value, released):
    """`value` without the fields that were added since `released`, so that the two can be compared."""
    if isinstance(value, dict) and isinstance(released, dict):
        return {key: trimmed(value[key], released[key]) for key in released if key in value}
    if isinstance(value, list) and isinstance(released, list) and len(value) == len(released):
        return [trimmed(*pair) for pair in zip(value, released, strict=True)]
    return value


def assert_holds(value, released):
    assert trimmed(value, released) == released
