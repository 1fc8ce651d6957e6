"""Derives each form from the JSON Schema of the flow's models and of the actions' arguments.

A key that is added to a model, or an action that a package adds, gets a field with no code here. The tables below
only choose a friendlier widget for some of the language's own keys.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import BaseModel

from console.editor import fields, labels
from console.editor.fields import Field, Group
from console.editor.vocabulary import Vocabulary, kind_name
from genjin.actions import wecom
from genjin.actions.contract import FROM_TRIGGER, Contract
from genjin.actions.wecom_fields import CUSTOMER_TEXT_BYTES, SHORT_TEXT_BYTES
from genjin.check.arguments import flow_contracts
from genjin.jsondata import JsonObject
from genjin.language.definition import Flow
from genjin.language.outline import OutlineStep, as_map, as_names
from genjin.steps.base import Step
from genjin.steps.parallel import KINDS

EVENT_KEYS = ("on", "when", "instanceKey")
SCHEDULE_KEYS = ("schedule", "audience", "maxAudience")

_DURATIONS = ("delay", "timeout", "late", "within")
_JUMPS = ("next", "onTimeout", "onError")
_RULES = ("ListenRule", "VoidRule", "WaitCase", "Goal")
_LAST_IN_A_STEP = ("when", "await", "timeout", "onTimeout", "next", "onError", "late", "saveAs", "retry", "id")
_ADVANCED = {
    *("avatar", "match", "rollout", "timezone", "Exclusive.by", "WaitCase.set", "since", "id", "saveAs", "retry"),
    *("onError", "ActionStep.late", "ActionStep.await", "ActionStep.timeout", "ActionStep.onTimeout"),
    *("Delay.timeout", "Delay.onTimeout", "Media.mediaId", "Media.name", "queue"),
    *(*FROM_TRIGGER, "groupId", "openKfId", "via", "transactional", "wsId", "credentials", "scopes"),
    *("paramsRaw", "body", "bodyType", "files", "responseType", "isFileResponse", "expectType", "geo", "links"),
}
_DEEPEST = 6


def settings_form(words: Vocabulary, keys: Sequence[str]) -> Group:
    """For some of the keys at the top of a flow."""
    whole = _Deriver(words, _schema(Flow)).group(_schema(Flow), only=keys)
    by_key = {each.key: each for each in whole.fields}
    if isinstance(trigger := by_key.get("trigger"), Group):
        own = SCHEDULE_KEYS if "schedule" in words.outline.trigger else EVENT_KEYS
        shared = [each for each in trigger.fields if each.key not in (*EVENT_KEYS, *SCHEDULE_KEYS)]
        ordered = [each for key in own for each in trigger.fields if each.key == key] + shared
        by_key["trigger"] = replace(trigger, fields=ordered if words.outline.has_trigger else [], is_open=True)
    return replace(whole, fields=[by_key[key] for key in keys], when_blank={})


def step_form(words: Vocabulary, step: OutlineStep) -> Group:
    schema = _schema(KINDS.get(step.kind or "", Step))
    # The outline edits a parallel step's branches, and another action is another step.
    keys = [key for key in _resolved(schema, schema)["properties"] if key not in ("action", "parallel")]
    whole = _Deriver(words, schema, step).group(_resolved(schema, schema), only=keys)
    by_key = {each.key: each for each in whole.fields}
    if step.kind in by_key:
        # The key says what kind of step this is, so it stays when its field is emptied.
        blanks: dict[type[Field], Any] = {fields.Rows: [], fields.Pairs: {}}
        by_key[step.kind] = replace(by_key[step.kind], when_blank=blanks.get(type(by_key[step.kind]), ""))
    if step.kind == "action" and (contract := flow_contracts().get(kind_name(step))):
        by_key["with"] = _arguments(words, step, contract)
        if not contract.confirmable and "await" not in step.data:
            del by_key["await"]
        if contract.question:
            by_key |= {key: replace(by_key[key], advanced=False) for key in ("timeout", "onTimeout", "saveAs")}
    order = [key for key in by_key if key not in _LAST_IN_A_STEP] + [key for key in _LAST_IN_A_STEP if key in by_key]
    return replace(whole, fields=[by_key[key] for key in order], when_blank={})


def _arguments(words: Vocabulary, step: OutlineStep, contract: Contract[Any]) -> Group:
    model: type[BaseModel] = contract.arguments
    schema = _schema(model)
    group = _Deriver(words, schema, step, is_language=False).group(_resolved(schema, schema))
    most_bytes = None
    if contract in (wecom.NOTIFY_EMPLOYEE, wecom.NOTIFY_ROBOT) or as_map(step.data.get("with")).get("via") == "kf":
        most_bytes = SHORT_TEXT_BYTES
    elif contract in (wecom.SEND_TEXT, wecom.SEND_WELCOME):
        most_bytes = CUSTOMER_TEXT_BYTES
    own = [
        fields.Message(key="text", label=each.label, hint=each.hint, options=words.inserts(), most_bytes=most_bytes)
        if each.key == "text" and each.widget == "text"
        else each
        for each in group.fields
    ]
    return replace(group, key="with", label=words.label(labels.FIELDS, "with"), fields=own, is_open=True)


@cache
def _schema(model: type[BaseModel]) -> JsonObject:
    return model.model_json_schema()


def _resolved(schema: JsonObject, root: JsonObject) -> JsonObject:
    found: JsonObject = root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    return found


@dataclass(frozen=True)
class _Deriver:
    words: Vocabulary
    root: JsonObject
    step: OutlineStep | None = None
    is_language: bool = True
    """False for an action's arguments, where a key such as `when` or `next` has no special meaning."""
    depth: int = 0

    def group(self, schema: JsonObject, *, only: Collection[str] | None = None) -> Group:
        deeper = replace(self, depth=self.depth + 1)
        keys = [key for key in schema.get("properties", ()) if only is None or key in only]
        return Group(fields=[deeper._field(schema, key) for key in keys])

    def _field(self, holder: JsonObject, key: str) -> Field:
        model, schema, words = holder.get("title", ""), holder["properties"][key], self.words
        names = (f"{model}.{key}", key)
        derived = (self._special(model, key, schema) if self.is_language else None) or self._by_type(key, schema)
        label = next((words.gettext(labels.FIELDS[name]) for name in names if name in labels.FIELDS), key)
        hint = next((labels.HINTS[name] for name in names if name in labels.HINTS and self._is_meant(name)), None)
        required = key in holder.get("required", ()) and key not in FROM_TRIGGER
        default = schema.get("default")
        return replace(
            derived,
            key=key,
            label=label,
            hint=words.sentence(schema.get("description", "")) if hint is None else hint and words.gettext(hint),
            placeholder=labels.PLACEHOLDERS.get(names[0]) or ("" if default is None else str(default)),
            required=required,
            advanced=names[0] in _ADVANCED or (key in _ADVANCED and (key == "id" or not required)),
        )

    def _is_meant(self, name: str) -> bool:
        return self.is_language or name == "via"

    def _special(self, model: str, key: str, schema: JsonObject) -> Field | None:
        words = self.words
        choices = words.translated(labels.CHOICES.get(key, {}))
        if key in ("when", "audience"):
            return fields.Conditions(options=self._subjects(model, key))
        if key in _DURATIONS:
            return fields.Duration(default=schema.get("default") or "")
        if key in _JUMPS and self.step:
            unset = {"": ""} if model in ("SwitchCase", "SplitArm") else choices
            return fields.Text(widget="menu", options=unset | words.targets(self.step))
        if model == "Schedule" and key in ("at", "once"):
            return fields.Clock() if key == "at" else fields.Clock(widget="datetime-local", when_blank="")
        match key:
            case "on":
                return fields.Names(options=words.events)
            case "instanceKey" | "match":
                return fields.Names(options=words.key_fields())
            case "call":
                return fields.Text(widget="pick", options=words.callable_flows())
            case "reenter":
                return fields.Reentry(options=choices)
            case "days":
                return fields.Days(options=choices)
            case "share" | "rollout":
                return fields.Share()
            case "until":
                return fields.Moment()
            case "schedule":
                return self._schedule()
        return None

    def _schedule(self) -> Group:
        """The kind of trigger has chosen between `once` and the other keys."""
        schema, given = self.root["$defs"]["Schedule"], as_map(self.words.outline.trigger.get("schedule"))
        keys = [key for key in schema["properties"] if key in given or (key == "once") == ("once" in given)]
        return replace(self.group(schema, only=keys), when_blank={})

    def _subjects(self, model: str, key: str) -> dict[str, str]:
        outline = self.words.outline
        if model == "Trigger":
            event_types = as_names(outline.trigger.get("on")) if key == "when" else []
            return self.words.subjects(event_types=event_types, has_instance=False)
        rules = [rule for _, rule in [*outline.rules(), *outline.goal()]] if model in _RULES else []
        return self.words.subjects(event_types=[kind for rule in rules for kind in as_names(rule.get("on"))])

    def _by_type(self, key: str, schema: JsonObject) -> Field:
        members = [_resolved(each, self.root) for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
        own = next((each for each in members if each.get("type") == "array"), members[0] if members else {})
        if self.depth > _DEEPEST:
            return Field()
        if "enum" in own and all(isinstance(value, str) for value in own["enum"]):
            named = self.words.translated(labels.CHOICES.get(key, {}))
            unset = named.get("") or named.get(schema.get("default", "")) or schema.get("default") or ""
            others = [value for value in own["enum"] if value != schema.get("default")]
            return fields.Text(widget="menu", options={"": unset} | {each: named.get(each, each) for each in others})
        match own.get("type"):
            case "string":
                return fields.Text()
            case "integer" | "number":
                return fields.Number()
            case "boolean":
                return fields.Checkbox(default=schema.get("default") is True)
            case "object":
                return self.group(own) if "properties" in own else fields.Pairs()
            case "array":
                return self._list(_resolved(own.get("items", {}), self.root), members)
        return Field()

    def _list(self, item: JsonObject, members: list[JsonObject]) -> Field:
        if item.get("type") == "string":
            return fields.Names()
        if "properties" not in item:
            return Field()
        group = self.group(item)
        is_one_of = all(isinstance(each, Group) and not each.required for each in group.fields)
        word = next((each["const"] for each in members if "const" in each), "")
        return fields.Rows(item=group, is_one_of=is_one_of, word=word)
