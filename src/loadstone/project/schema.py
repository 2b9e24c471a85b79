"""JSON Schemas for editors, generated from the models."""

from functools import reduce
from operator import or_
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from loadstone.model import fields, table
from loadstone.model.checks import CHECKS
from loadstone.model.errors import ProjectError, nearest
from loadstone.model.schedule import Schedule
from loadstone.model.source import Database, Files, Python
from loadstone.model.table import Declaration
from loadstone.project.settings import Settings

Schema = dict[str, Any]

# An editor's YAML types `7` and `true`, which Loadstone reads as text.
_TEXT = {"type": ["string", "number", "boolean"]}
_NULL_OR_PLACEHOLDER = {"type": ["null", "string"], "pattern": r"\{\w+\}"}
_SOURCES = (Files, Database, Python)
_CHOOSERS: dict[object, tuple[Any, ...]] = {table.as_source: _SOURCES, table.as_check: tuple(CHECKS.values())}


def json_schema(name: str) -> Schema:
    """That of a `table`'s declaration, or of the `settings` in loadstone.yml."""
    makers = {"table": _table, "settings": _settings}
    if name not in makers:
        raise ProjectError(f"There is no schema {name}. {nearest(name, makers)}")
    return {"$schema": "http://json-schema.org/draft-07/schema#", **makers[name]()}


def _table() -> Schema:
    schema = Declaration.model_json_schema(schema_generator=_AsWritten)
    schema["properties"]["for_each"] = {"type": "array", "minItems": 1, "items": _either(_TEXT, {"type": "object"})}
    return schema | {"type": ["object", "null"]}


def _settings() -> Schema:
    schema, inherited = (model.model_json_schema(schema_generator=_AsWritten) for model in (Settings, Declaration))
    definitions = schema["$defs"] | inherited.pop("$defs")
    keys = schema["properties"]

    def each(entry: Schema) -> Schema:
        return {"type": ["object", "null"], "additionalProperties": entry | {"type": ["object", "null"]}}

    keys["defaults"] = each({"$ref": "#/$defs/Declaration"})
    overlay = {key: value for key, value in keys.items() if key != "environments"}
    keys["environments"] = each({"properties": overlay, "additionalProperties": False})
    definitions["Declaration"] = inherited | {"type": ["object", "null"]}
    return schema | {"type": ["object", "null"], "$defs": definitions}


def _either(*choices: Schema) -> Schema:
    flat = [inner for choice in choices for inner in choice.get("anyOf", [choice])]
    return {"anyOf": [choice for place, choice in enumerate(flat) if choice not in flat[:place]]}


class _AsWritten(GenerateJsonSchema):
    """What may be written, which is more than the models hold: short forms, placeholders, and parts to be merged."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: Any) -> Schema:
        return dict(_TEXT)

    date_schema = datetime_schema = timedelta_schema = str_schema

    def bool_schema(self, schema: Any) -> Schema:
        return _either({"type": "boolean"}, {"enum": [0, 1]}, {"type": "string", "pattern": "^[01tTfFyYnNoO]"})

    def int_schema(self, schema: Any) -> Schema:
        return {"type": ["number", "string"], "pattern": r"^[-+.\d]"}

    float_schema = int_schema

    def tuple_schema(self, schema: Any) -> Schema:
        return {"type": "array", "items": _either(super().tuple_schema(schema)["items"], _NULL_OR_PLACEHOLDER)}

    def dict_schema(self, schema: Any) -> Schema:
        found = super().dict_schema(schema)
        if isinstance(entry := found.get("additionalProperties"), dict):
            found["additionalProperties"] = _either(entry, _NULL_OR_PLACEHOLDER)
        return found

    def model_field_schema(self, schema: Any) -> Schema:
        return _either(super().model_field_schema(schema), _NULL_OR_PLACEHOLDER)

    def model_schema(self, schema: Any) -> Schema:
        found, model = super().model_schema(schema), schema["cls"]
        found["properties"].pop("written", None)
        if model in (*_SOURCES, Schedule):
            # The rest may come from `defaults`, or from under an environment.
            found.pop("required")
        if hasattr(model, "_short_form"):
            found["type"] = ["object", *_TEXT["type"]]
        return found

    def function_before_schema(self, schema: Any) -> Schema:
        found, function = super().function_before_schema(schema), schema["function"]["function"]
        short_forms: dict[object, list[Any]] = {
            fields.listed: [_TEXT],
            fields.paired: [_TEXT, {"type": "array", "items": _TEXT}],
        }
        return _either(found, *short_forms[function]) if function in short_forms else found

    def function_plain_schema(self, schema: Any) -> Schema:
        if models := _CHOOSERS.get(schema["function"]["function"]):
            return self.generate_inner(TypeAdapter(reduce(or_, models)).core_schema)
        return dict(_TEXT)
