"""What changed between two versions of a flow, in steps and conditions rather than lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from genjin.jsondata import JsonObject, to_text
from genjin.language.definition import Flow
from genjin.language.graph import describe_rule, describe_step
from genjin.language.outline import Outline, OutlineStep

_RULE_LISTS = ("listen", "void")
_CASE_LISTS = ("switch", "split", "waitFor")
_FILLED_IN_ORDER = ("context", "set")


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    kind: Literal["added", "removed", "changed"]
    subject: str
    """Such as `trigger.when`, `void rule` or `step followUp with.text`."""
    before: str | None = None
    after: str | None = None
    step: str | None = None

    def __str__(self) -> str:
        values = " -> ".join(value for value in (self.before, self.after) if value is not None)
        return f"{self.kind} {self.subject}: {values}"


def diff_flows(old: Flow, new: Flow) -> list[Change]:
    """Comments, layout and the version number do not count as changes, and nor does writing out a default."""
    before, after = (Outline(flow.model_dump(mode="json", by_alias=True)) for flow in (old, new))
    changes = list(_compare(_settings(before), _settings(after), "", None))
    for name in _RULE_LISTS:
        changes += _compare_rules(name, _rules(before, name), _rules(after, name))
    old_steps, new_steps = _steps(before), _steps(after)
    written = {step.id: step for step in Outline(new.to_json()).steps}
    for step in after.steps:
        subject = f"step {step.id}"
        if step.id not in old_steps or step.kind != old.by_id[step.id].kind:
            changes.append(
                Change(kind="added", subject=subject, after=_describe_whole_step(written[step.id]), step=step.id)
            )
        else:
            changes += _compare(old_steps[step.id], new_steps[step.id], f"{subject} ", step.id)
    for step in Outline(old.to_json()).steps:
        if step.id not in new_steps or step.kind != new.by_id[step.id].kind:
            changes.append(
                Change(kind="removed", subject=f"step {step.id}", before=_describe_whole_step(step), step=step.id)
            )
    return changes


def _settings(outline: Outline) -> JsonObject:
    kept = {key: value for key, value in outline.data.items() if key not in ("version", "steps", *_RULE_LISTS)}
    if outline.trigger.get("schedule"):
        # The author did not write these two.
        kept["trigger"] = outline.trigger | {"on": None, "instanceKey": None}
    return kept | {"first step": outline.main[0].id}


def _rules(outline: Outline, name: str) -> list[str]:
    rules = outline.data[name]
    return [_describe_case(rule) for rule in rules] if isinstance(rules, list) else []


def _steps(outline: Outline) -> dict[str, JsonObject]:
    """Each step's fields, with its real `next`, so that moving a step shows as the jumps that it changes."""
    steps = {}
    for step in outline.steps:
        fields = step.data | {"next": step.following}
        if step.branches:
            fields["parallel"] = {name: f"starts at {branch[0].id}" for name, branch in step.branches.items()}
        if step.kind in _CASE_LISTS:
            del fields[step.kind]
            fields |= {
                f"case {number}": _Description(_describe_case(case)) for number, (_, case) in enumerate(step.cases(), 1)
            }
            if all(way.case.get("next") or way.kind == "timeout" for way in step.exits()):
                del fields["next"]
        steps[step.id] = fields
    return steps


class _Description(str):
    """A description, which is shown without quotes."""


def _describe_case(case: JsonObject) -> str:
    parts = [case.get("share") or describe_rule(case) or "otherwise"]
    parts += [f"set {to_text(case['set'])}"] if case.get("set") else []
    return ", ".join([*parts, f"go to {case['next']}"] if case.get("next") else parts)


def _describe_whole_step(step: OutlineStep) -> str:
    parts = [describe_step(step), *(f"({_describe_case(case)})" for _, case in step.cases())]
    shown = ("id", "await", *([] if step.kind == "set" else [step.kind]))
    return ", ".join([*parts, *(f"{key} {_shown(value)}" for key, value in step.data.items() if key not in shown)])


def _compare_rules(name: str, old: list[str], new: list[str]) -> Iterator[Change]:
    yield from (Change(kind="removed", subject=f"{name} rule", before=rule) for rule in old if rule not in new)
    yield from (Change(kind="added", subject=f"{name} rule", after=rule) for rule in new if rule not in old)
    if name == "listen":
        yield from _compare_order("listen rules", old, new, None)


def _compare_order(subject: str, old: list[str], new: list[str], step: str | None) -> Iterator[Change]:
    shared = set(old) & set(new)
    before, after = ("; ".join(item for item in items if item in shared) for items in (old, new))
    if before != after:
        yield Change(kind="changed", subject=f"the order of {subject}", before=before, after=after, step=step)


def _compare(old: JsonObject, new: JsonObject, prefix: str, step: str | None, own: bool = False) -> Iterator[Change]:
    for key in old | new:
        subject, before, after = f"{prefix}{key}", old.get(key), new.get(key)
        # In the model, null is "not given". Among an author's own values, it is a value.
        had, has = (key in side and (own or side[key] is not None) for side in (old, new))
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _compare(before, after, f"{subject}.", step, own or key in (*_FILLED_IN_ORDER, "with"))
            if key in _FILLED_IN_ORDER and not own and "ctx" in to_text(after):
                yield from _compare_order(subject, list(before), list(after), step)
        elif had != has or to_text(before) != to_text(after):
            yield Change(
                kind="changed" if had and has else "added" if has else "removed",
                subject=subject,
                before=_shown(before) if had else None,
                after=_shown(after) if has else None,
                step=step,
            )


def _shown(value: Any) -> str:
    """Text keeps its quotes unless it is one plain word, so that 1 and "1" differ."""
    is_word = isinstance(value, str) and value.isidentifier() and value not in ("true", "false", "null")
    return value if is_word or isinstance(value, _Description) else to_text(value)
