"""The config's JSON Schema, with the short forms that the config's validators accept."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from journeys.config.schema import Config
from journeys.config.scope import ActionRule

MEANINGS = Path(__file__).with_name("meanings.json")  # generated from the docs
_TEXT = {"type": ["string", "number", "boolean"]}  # to an editor, the names 10 and true are no text


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return super().str_schema(schema) | _TEXT

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        section = super().model_schema(schema)
        section.pop("description", None)  # a class's docstring is for those who read the code
        if issubclass(schema["cls"], ActionRule):  # it may name parts, which only a config knows
            keys = section["properties"]
            section["additionalProperties"] = keys["parts"]["additionalProperties"]
            for key in keys.keys() & {"actions", "after"}:
                keys[key]["anyOf"].append({"type": "object"})
        return section | {"type": ["object", "null"]}  # `none:` means `none: {}`

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """One item needs no list, and a file or an amount needs no mapping."""
        full = self.generate_inner(schema["schema"])
        if full.get("type") == "array":
            return {"anyOf": [full["items"], full]}
        if "additionalProperties" in full:  # values with no settings may be a list
            return {"anyOf": [{"type": "array", "items": _TEXT}, full]}
        return {"anyOf": [_TEXT, full]} if "$ref" in full else full

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        key = super().default_schema(schema)
        if key.get("default") in (None, "", []) or isinstance(key["default"], dict):
            key.pop("default", None)
        return key


def json_schema() -> dict[str, Any]:
    """It checks keys and their types. Checks that span keys are left to the commands."""
    schema = Config.model_json_schema(schema_generator=_Generator)
    meanings = json.loads(MEANINGS.read_bytes())
    for name, section in (schema["$defs"] | {"Config": schema}).items():
        for key, text in meanings.get(name, {}).items():
            section["properties"][key] |= {"description": text} if text else {}
    del schema["required"]  # a file may hold a `policy` alone
    return {"$schema": _Generator.schema_dialect} | schema | {"title": "A journeys config"}
