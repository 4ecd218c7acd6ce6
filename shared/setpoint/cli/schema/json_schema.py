"""`setpoint schema`: a JSON Schema (draft-07) of manifests, for editors.

An editor guesses a scalar's type and the reader does not, so each value admits every guess that the reader would
take. The schema knows keys and forms; the rules between them are left to `validate`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from setpoint.cli.schema import vocabulary
from setpoint.model.kind import Json, Kinds
from setpoint.model.options.shapes import Option, Shape

_REFERENCE = r"\$\{\{"
_BOOLEANS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")


def _spelled(words: Iterable[str]) -> str:
    """A pattern for the words in any case. JSON Schema's patterns have no flag for that."""
    letters = ("".join(f"[{c.upper()}{c.lower()}]" if c.isalpha() else c for c in word) for word in words)
    return f"^({'|'.join(letters).replace('_', '[_-]?')})$"


def _or_text(types: list[str], pattern: str | None = None) -> Json:
    """Any value may be left empty, or be a reference. A `pattern` constrains only text."""
    return {"type": [*types, "string", "null"], "pattern": f"{pattern}|{_REFERENCE}" if pattern else _REFERENCE}


_SCALARS: Json = {
    "any": {},
    "text": {"type": ["string", "number", "boolean", "null"]},
    "boolean": _or_text(["boolean", "integer"], _spelled(_BOOLEANS)) | {"minimum": 0, "maximum": 1},
    "integer": _or_text(["integer"], r"^\s*[-+]?[0-9_]+\s*$"),
    "number": _or_text(["number"], r"^\s*-?[0-9.]+\s*$"),
    "duration": _or_text(["number"], r"^\s*([0-9.]+|([0-9.]+ *[smhdwSMHDW] *)+)\s*$"),
    "time": _or_text([], r"^\s*[0-9]{4}"),
}


def json_schema(kinds: Kinds) -> Json:
    writer, names = _Writer(), list(kinds.names())
    for name in names:
        kind = kinds.kind(name)
        shared = {
            key: replace(option, aliases=vocabulary.aliases(kind, key))
            for key, option in vocabulary.resource_keys().items()
        }
        writer.definitions[name] = writer.block(shared | vocabulary.kind_options(kind))
    resource = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": names}},
        "allOf": [
            {"if": {"required": ["kind"], "properties": {"kind": {"const": name}}}, "then": _link(name)}
            for name in names
        ],
    }
    keys = vocabulary.stack_keys()
    stack = writer.block(keys)
    stack["properties"]["resources"] = {
        "description": keys["resources"].description,
        "type": "object",
        "additionalProperties": resource,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Setpoint manifest",
        "type": "object",
        **stack,
        "patternProperties": {"^x-": {"description": "A place for anchors."}},
        "definitions": writer.definitions,
    }


def _link(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


class _Writer:
    """Defines each block once, however many options take it."""

    def __init__(self) -> None:
        self.definitions: Json = dict(_SCALARS)

    def block(self, options: Mapping[str, Option]) -> Json:
        properties, patterns = {}, {}
        for name, option in options.items():
            value = self._value(option.shape)
            # Draft-07 ignores whatever stands beside a `$ref`.
            properties[name] = {"description": option.description} | ({"allOf": [value]} if "$ref" in value else value)
            if option.aliases:
                # As a pattern an alias is accepted, but not offered as a completion beside the main name.
                patterns[f"^({'|'.join(option.aliases)})$"] = value
        required = [name for name, option in options.items() if option.required]
        block = {"properties": properties, "patternProperties": patterns, "required": required}
        return {key: value for key, value in block.items() if value} | {"additionalProperties": False}

    def _value(self, shape: Shape) -> Json:
        if shape.also:
            return {"anyOf": [self._value(each) for each in (replace(shape, also=()), *shape.also)]}
        if shape.form == "choice":
            spellings = _spelled(shape.choices) if shape.any_case else None
            return {"anyOf": [{"enum": list(shape.choices)}, _or_text([], spellings)]}
        if shape.item:
            container, inner = ("array", "items") if shape.form == "list" else ("object", "additionalProperties")
            return _or_text([container]) | {inner: self._value(shape.item)}
        if shape.form != "block":
            return _link(shape.form)
        if shape.name not in self.definitions:
            self.definitions[shape.name] = _or_text(["object"]) | self.block(shape.options)
        return _link(shape.name)
