"""What the menus offer in one flow, and its steps, events and conditions in the person's words."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from console.editor import labels
from console.editor.conditions import COMPARISONS, EXPRESSION, read_condition
from console.editor.fields import in_one_unit, time_after_start
from console.language import Language, in_language, translations
from genjin.check.builtin_events import FIELDS
from genjin.errors import ExpressionError
from genjin.expressions.inserts import split
from genjin.language.definition import Flow
from genjin.language.outline import Outline, OutlineStep, as_map, as_name, as_names, leaves
from genjin.language.problems import Problem
from genjin.language.schedule import SCHEDULED
from genjin.steps.base import END

_LAST_EVENT = re.compile(r"customer\.last\['(.*)'\]")
_LONE_WORD = re.compile(r""" ?(?<![\w.'"`])(?<!\{ )`?([A-Za-z]+)`?(?![\w.'"`(:]) ?""", re.ASCII)
_WITH_A_DEFAULT = re.compile(r"default\(([^,]+),.*\)")


class Vocabulary:
    def __init__(self, outline: Outline, language: Language, live: Mapping[str, Flow] | None = None) -> None:
        self.outline, self.language, self.live = outline, language, live or {}
        self.gettext = translations(language).gettext

    def sentence(self, text: str) -> str:
        return in_language(text, self.language)

    def translated(self, table: Mapping[str, str]) -> dict[str, str]:
        return {key: self.gettext(label) for key, label in table.items()}

    def label(self, table: Mapping[str, str], key: str) -> str:
        return self.gettext(table[key]) if key in table else key

    def mistake(self, problem: Problem) -> tuple[str, str]:
        """What is wrong and the likely fix, for someone who sees forms and not the file's keys."""
        action, _, rest = problem.message.partition(": ")
        message = rest if action in map(kind_name, self.steps) and "with" in problem.place else problem.message
        key = str(problem.place[-1]) if problem.place else ""
        if message == f"{key} is missing" or message.startswith(f"{key}: '' "):
            return self.gettext("Fill in “%(name)s”.") % {"name": self.label(labels.FIELDS, key)}, ""
        return self._with_labels(message), self._with_labels(problem.fix or "")

    def _with_labels(self, text: str) -> str:
        # In English, a key such as `on` cannot be told from the word.
        if (translated := self.sentence(text)) == text:
            return text
        keys = labels.FIELDS.keys() - {step.id for step in self.steps}
        return _LONE_WORD.sub(
            lambda found: f"“{self.label(labels.FIELDS, found[1])}”" if found[1] in keys else found[0], translated
        )

    # Steps

    @cached_property
    def steps(self) -> list[OutlineStep]:
        """From top to bottom, as they are shown. A step's number is its position here, from 1."""

        def in_order(steps: Sequence[OutlineStep]) -> Iterable[OutlineStep]:
            for step in steps:
                yield step
                for branch in step.branches.values():
                    yield from in_order(branch)

        return list(in_order(self.outline.main))

    @cached_property
    def numbers(self) -> dict[object, int]:
        """Each step's number, by its place."""
        return {step.place: number for number, step in enumerate(self.steps, 1)}

    def kind(self, name: str) -> str:
        return self.gettext(labels.STEPS[name][0]) if name in labels.STEPS else name

    def step(self, step: OutlineStep) -> str:
        return f"{self.numbers[step.place]}. {self.kind(kind_name(step))}"

    def target(self, step_id: str) -> str:
        if step_id == END:
            return self.gettext("The end")
        return next((self.step(step) for step in self.steps if step.id == step_id), step_id)

    def targets(self, step: OutlineStep) -> dict[str, str]:
        """A jump stays inside its own list of steps."""
        beside = [each for each in self.steps if each.place[:-1] == step.place[:-1]]
        return {each.id: f"{self.step(each)} ({each.id})" for each in beside} | {END: self.target(END)}

    def callable_flows(self) -> dict[str, str]:
        return {name: flow.title or name for name, flow in sorted(self.live.items()) if not flow.trigger}

    # Events

    @cached_property
    def events(self) -> dict[str, str]:
        """The built-in ones, and those that this flow or a live one names."""
        outlines = [self.outline, *(Outline(flow.to_json()) for flow in self.live.values())]
        holders = [rule for each in outlines for _, rule in [((), each.trigger), *each.rules(), *each.goal()]]
        named = sorted({kind for holder in holders for kind in as_names(holder.get("on"))})
        return {kind: self.event(kind) for kind in [*labels.EVENTS, *FIELDS, *named] if kind != SCHEDULED}

    def event(self, kind: str) -> str:
        return self.label(labels.EVENTS, kind)

    def events_named(self, kinds: Iterable[str]) -> list[str]:
        return [self.event(kind) for kind in kinds]

    def key_fields(self) -> dict[str, str]:
        return {name: self.label(labels.EVENT_FIELDS, name) for name in labels.EVENT_FIELDS if name.endswith("Id")}

    # Conditions and inserts

    def subjects(self, *, event_types: Sequence[str] = (), has_instance: bool = True) -> dict[str, str]:
        """What a condition can test. Before there is an instance, there is no `ctx` and no `trigger`."""
        paths = [f"event.{name}" for kind in event_types for name in FIELDS.get(kind, ())]
        paths += [f"ctx.{name}" for name in self._variables() if name.isidentifier()] if has_instance else []
        paths += [path for path in labels.RECORD if path.startswith("customer.")]
        paths += self._used(r"customer\.attributes")
        paths += [
            f"customer.last['{kind}']" for kind in self.events if kind not in FIELDS or kind == "customer.replied"
        ]
        paths += self._trigger_fields() if has_instance else []
        return {path: self.subject(path) for path in paths}

    def inserts(self) -> dict[str, str]:
        """What a message can have filled in. A name may be unknown, so it comes with a default."""
        friend, adviser = self.gettext("friend"), self.gettext("your adviser")
        paths = [f"default(customer.name, '{friend}')", f"default(employee.name, '{adviser}')"]
        paths += [*(f"ctx.{name}" for name in self._variables() if name.isidentifier()), *self._trigger_fields()]
        return {path: self.subject(path) for path in paths}

    def subject(self, path: str) -> str:
        if found := _WITH_A_DEFAULT.fullmatch(path):
            return self.subject(found[1].strip())
        if found := _LAST_EVENT.fullmatch(path):
            return self.gettext("Latest: %(name)s") % {"name": self.event(found[1])}
        root, _, name = path.rpartition(".")
        if path in labels.RECORD or not name.isidentifier():
            return self.label(labels.RECORD, path)
        wording = {
            "ctx": self.gettext("Variable: %(name)s"),
            "event": self.gettext("Event: %(name)s"),
            "trigger": self.gettext("Trigger: %(name)s"),
            "customer.attributes": self.gettext("Customer: %(name)s"),
        }
        name = self.label(labels.EVENT_FIELDS, name) if root in ("event", "trigger") else name
        return wording[root] % {"name": name} if root in wording else path

    def condition(self, source: Any) -> str:
        condition, parts = read_condition(as_name(source) or str(source).lower()), []
        for row in condition.rows:
            if row.subject == EXPRESSION:
                parts.append(row.value)
                continue
            comparison = COMPARISONS[row.comparison]
            value = self.duration(f"{row.value}d") if comparison.blank == "days" else row.value
            parts.append(f"{self.subject(row.subject)} {self.gettext(comparison.label)} {value}".strip())
        return (self.gettext(", or ") if condition.any_is_enough else self.gettext(", and ")).join(parts)

    def message(self, text: str) -> str:
        with suppress(ExpressionError):
            return "".join(f"[{self.subject(part)}]" if at % 2 else part for at, part in enumerate(split(text)))
        return text

    def duration(self, value: Any) -> str:
        if not (found := in_one_unit(value)):
            return as_name(value) or ""
        ngettext, count = translations(self.language).ngettext, int(found[0])
        wording = {
            "d": ngettext("%(num)s day", "%(num)s days", count),
            "h": ngettext("%(num)s hour", "%(num)s hours", count),
            "m": ngettext("%(num)s minute", "%(num)s minutes", count),
            "s": ngettext("%(num)s second", "%(num)s seconds", count),
        }
        return wording[found[1]] % {"num": count}

    def moment(self, expression: Any) -> str:
        if found := time_after_start(expression):
            return self.gettext("%(days)s days after entering, at %(time)s") % {"days": found[0], "time": found[1]}
        return as_name(expression) or ""

    def listed(self, parts: Iterable[str]) -> str:
        return ("、" if self.language == "zh" else ", ").join(parts)

    def _variables(self) -> list[str]:
        setters = [rule for _, rule in self.outline.rules()] + [step.data for step in self.steps]
        given = [self.outline.data.get("context"), *(setter.get("set") for setter in setters)]
        return list(dict.fromkeys(name for values in given for name in as_map(values)))

    def _trigger_fields(self) -> list[str]:
        trigger = self.outline.trigger
        names = [name for kind in as_names(trigger.get("on")) for name in FIELDS.get(kind, ())]
        return [
            *(f"trigger.{name}" for name in [*as_names(trigger.get("instanceKey")), *names]),
            *self._used("trigger"),
        ]

    def _used(self, root: str) -> list[str]:
        texts = (value for _, value in leaves(self.outline.data) if isinstance(value, str))
        return [path for text in texts for path in re.findall(rf"\b{root}\.[^\W\d]\w*", text)]


def kind_name(step: OutlineStep) -> str:
    """An action's name, or else the kind of step."""
    return (as_name(step.data.get("action")) if step.kind == "action" else step.kind) or "?"
