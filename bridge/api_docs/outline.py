"""An OpenAPI document as a reader needs it: routes by topic, and the fields of what they take and give."""

import json
from collections import defaultdict
from dataclasses import dataclass

from genjin.jsondata import JsonObject

_FIRST_TOPICS = ("events", "flows", "instances", "customers", "messages")


@dataclass(frozen=True, slots=True)
class Word:
    """A part of a type's description, such as `list of` or `Instance`."""

    text: str
    is_model: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Field:
    name: str
    type: list[Word]
    required: bool
    description: str
    default: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    label: str
    """A request's media type, a response's status, or a model's name."""
    type: list[Word]
    fields: list[Field]
    description: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    id: str
    method: str
    path: str
    summary: str
    description: str
    rights: list[str]
    parameters: list[Field]
    bodies: list[Shape]
    answers: list[Shape]


class Reference:
    def __init__(self, document: JsonObject) -> None:
        self.version: str = document["info"]["version"]
        self._schemas: dict[str, JsonObject] = document["components"]["schemas"]
        self.topics: dict[str, list[Route]] = defaultdict(list, {topic: [] for topic in _FIRST_TOPICS})
        for path, methods in document["paths"].items():
            for method, operation in methods.items():
                self.topics[operation.get("tags", ["other"])[0]].append(self._route(method, path, operation))
        self.models = [self._shape(name, schema) for name, schema in sorted(self._schemas.items())]

    def _route(self, method: str, path: str, operation: JsonObject) -> Route:
        bodies = operation.get("requestBody", {}).get("content", {})
        return Route(
            id=operation["operationId"],
            method=method.upper(),
            path=path,
            summary=operation["summary"].capitalize(),
            description=operation.get("description", ""),
            rights=[right for way in operation.get("security", []) for rights in way.values() for right in rights],
            parameters=[
                _field(given["name"], given["schema"] | given, required=given.get("required", False))
                for given in operation.get("parameters", [])
                # Every route takes it, so the introduction explains it once.
                if given["name"] != "workspace"
            ],
            bodies=[self._shape(media_type, body["schema"]) for media_type, body in bodies.items()],
            answers=[
                self._shape(status, body.get("schema", {}))
                for status, answer in operation["responses"].items()
                for body in answer.get("content", {}).values()
                if status.startswith("2")
            ],
        )

    def _shape(self, label: str, schema: JsonObject) -> Shape:
        holder = self._holder_of_fields(schema)
        fields = [
            _field(name, field, required=name in holder.get("required", []))
            for name, field in holder.get("properties", {}).items()
        ]
        return Shape(label=label, type=_type(schema), fields=fields, description=holder.get("description", ""))

    def _holder_of_fields(self, schema: JsonObject) -> JsonObject:
        """The model that the schema refers to, is a list of, or may be."""
        if "$ref" in schema:
            return self._schemas[_model_name(schema)]
        inner = schema.get("items") or next(iter(_alternatives(schema)), None)
        return self._holder_of_fields(inner) if inner else schema


def _field(name: str, schema: JsonObject, *, required: bool) -> Field:
    default = None if schema.get("default") is None else _json(schema["default"])
    description = schema.get("description", "")
    return Field(name=name, type=_type(schema), required=required, description=description, default=default)


def _type(schema: JsonObject) -> list[Word]:
    if "$ref" in schema:
        return [Word(_model_name(schema), is_model=True)]
    if alternatives := _alternatives(schema):
        return [word for alternative in alternatives for word in (Word("or"), *_type(alternative))][1:]
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return [Word(" or ".join(map(_json, choices)))]
    if "items" in schema:
        return [Word("list of"), *_type(schema["items"])]
    if isinstance(values := schema.get("additionalProperties"), dict):
        return [Word("map of"), *_type(values)]
    kind = schema.get("type", "any")
    return [Word(" or ".join(kind) if isinstance(kind, list) else kind)]


def _alternatives(schema: JsonObject) -> list[JsonObject]:
    return [*schema.get("anyOf", []), *schema.get("oneOf", [])]


def _model_name(schema: JsonObject) -> str:
    return str(schema["$ref"]).rpartition("/")[2]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
