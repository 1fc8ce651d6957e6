"""Finds batched messages whose content differs by customer. That is allowed, but each variant costs a tap."""

from collections.abc import Iterator, Sequence

from genjin.actions.wecom import SEND_TEXT
from genjin.check.flow_set import FlowSet
from genjin.check.loading import LoadedFlow, read_document
from genjin.events import EMPLOYEE
from genjin.expressions.reads import EVERY_FIELD, reads
from genjin.language.outline import Outline, OutlineStep, as_map, as_names, leaves
from genjin.language.problems import Problem, listed
from genjin.language.validation import Finding

_CONTENT = ("text", "attachments")


def notes_on_batches(loaded: Sequence[LoadedFlow]) -> list[Problem]:
    flows = FlowSet({each.flow.name: Outline(each.flow.to_json()) for each in loaded})
    batched = {called.name for each in loaded if each.flow.batch for called in flows.with_called(each.flow.name)}
    documents = [read_document(each.text, file=each.file) for each in loaded if each.flow.name in batched]
    return [
        document.problem(*finding)
        for document in documents
        for finding in _personal_inserts(Outline(document.value), flows)
    ]


def _personal_inserts(outline: Outline, flows: FlowSet) -> Iterator[Finding]:
    personal = _personal_context(outline, flows)
    for step in filter(_makes_a_task, outline.steps):
        content = {name: value for name, value in as_map(step.data.get("with")).items() if name in _CONTENT}
        for place, value in leaves(content, (*step.place, "with")):
            if names := _personal_reads(value, personal):
                message = f"{listed(names)} can differ by customer, and each different message costs the employee a tap"
                yield place, message, "leave it out, unless it has only a few values"


def _makes_a_task(step: OutlineStep) -> bool:
    return step.data.get("action") == SEND_TEXT.name and as_map(step.data.get("with")).get("via") in (None, "task")


def _personal_reads(value: object, personal_context: set[str]) -> list[str]:
    def is_personal(root: str, field: str) -> bool:
        if root == "ctx":
            return field in personal_context or (field == EVERY_FIELD and bool(personal_context))
        return root not in ("employee", "now") and (root, field) != ("trigger", EMPLOYEE)

    read = [(root, field) for root, fields in reads({"with": value}).items() for field in sorted(fields)]
    return [root if field == EVERY_FIELD else f"{root}.{field}" for root, field in read if is_personal(root, field)]


def _personal_context(outline: Outline, flows: FlowSet) -> set[str]:
    """The keys of `ctx` that hold an action's result, or that are set from something personal."""
    passed = [
        step.data.get("with") for flow in flows.flows.values() for step, name in flow.calls() if name == outline.name
    ]
    setters = [rule for _, rule in outline.rules()] + [step.data for step in outline.steps]
    given = [outline.data.get("context"), *(setter.get("set") for setter in setters)]
    personal = {name for step in outline.steps for name in as_names(step.data.get("saveAs"))}
    # A caller's own `ctx` is not followed, so whatever it passes on from there counts as personal.
    personal |= {key for values in passed for key, value in as_map(values).items() if reads({"with": value})}
    while True:
        found = {key for values in given for key, value in as_map(values).items() if _personal_reads(value, personal)}
        if found <= personal:
            return personal
        personal |= found
