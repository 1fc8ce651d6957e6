"""The JSON Schema that gives editors completion in a flow file. `genjin check` finds more than it does."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from genjin.actions.contract import FROM_TRIGGER
from genjin.check.arguments import flow_contracts
from genjin.jsondata import JsonObject
from genjin.language.definition import Flow

_INSERT = {"$ref": "#/$defs/Insert"}


class _AsWritten(GenerateJsonSchema):
    """Describes what people may write, which is wider than what the models hold."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        if described.get("type") == "array" and "json_schema_input_schema" not in schema:
            return {"anyOf": [described, described["items"]]}
        return described


def flow_schema() -> JsonObject:
    contracts = flow_contracts()
    schema = Flow.model_json_schema(schema_generator=_AsWritten)
    schema["required"].remove("flow")
    references, arguments = models_json_schema(
        [(contract.arguments, "validation") for contract in contracts.values()],
        ref_template="#/$defs/with.{model}",
        schema_generator=_AsWritten,
    )
    definitions = schema["$defs"]
    definitions["Trigger"] |= {
        "required": ["reenter"],
        "oneOf": [{"required": ["on", "instanceKey"]}, {"required": ["schedule", "maxAudience"]}],
    }
    definitions["Insert"] = {"type": "string", "pattern": r"\$\{\{"}
    for name, definition in arguments["$defs"].items():
        _allow_inserts(definition)
        if "required" in definition:
            definition["required"] = [key for key in definition["required"] if key not in FROM_TRIGGER]
        # A file may be given by its address or path alone.
        definitions[f"with.{name}"] = definition | ({"type": ["object", "string"]} if name == "Media" else {})
    step = definitions["ActionStep"]
    step["properties"]["action"] = {"enum": list(contracts)}
    step["allOf"] = [
        {
            "if": {"properties": {"action": {"const": name}}, "required": ["action"]},
            "then": {"properties": {"with": references[contract.arguments, "validation"]}},
        }
        for name, contract in contracts.items()
    ]
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, "title": "genjin flow"}


def flow_schema_text() -> str:
    return json.dumps(flow_schema(), ensure_ascii=False, indent=2) + "\n"


def _allow_inserts(schema: JsonObject) -> None:
    for name, value in schema.get("properties", {}).items():
        schema["properties"][name] = _or_insert(value)
    if "items" in schema:
        schema["items"] = _or_insert(schema["items"])
    for member in schema.get("anyOf", ()):
        _allow_inserts(member)


def _or_insert(schema: JsonObject) -> JsonObject:
    _allow_inserts(schema)
    notes: JsonObject = {key: schema.pop(key) for key in ("description", "default") if key in schema}
    return {"anyOf": [schema, _INSERT], **notes}


if __name__ == "__main__":
    print(flow_schema_text(), end="")
