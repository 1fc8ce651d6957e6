"""The differences that `genjin diff` finds, under the names that the forms use."""

import json
from contextlib import suppress
from dataclasses import dataclass

from console.editor import labels
from console.editor.summaries import case_route, step_summary
from console.editor.vocabulary import Vocabulary
from engine.reports.flows import Difference


@dataclass(frozen=True)
class Change:
    subject: str
    before: str | None
    after: str | None


def describe_change(difference: Difference, old: Vocabulary, new: Vocabulary) -> Change:
    """`old` speaks of the live version, and `new` of the draft."""
    words, step = old if difference.kind == "removed" else new, difference.step
    path = difference.subject.removeprefix(f"step {step}").strip() if step else difference.subject
    keys = [key for key in path.split(".") if key not in ("with", "")]
    names = [words.target(step)] if step else []
    if " " in path:
        names.append(words.sentence(path))
    else:
        qualified = [f"{holder.capitalize()}.{key}" for holder, key in zip(["", *keys], keys, strict=False)]
        known = (name if name in labels.FIELDS else key for name, key in zip(qualified, keys, strict=True))
        names += [words.label(labels.FIELDS, name) for name in known]
    before, after = (
        None if text is None else _value(side, step, path, text)
        for side, text in ((old, difference.before), (new, difference.after))
    )
    return Change(" · ".join(names), before, after)


def _value(words: Vocabulary, step_id: str | None, path: str, text: str) -> str:
    step = next((step for step in words.steps if step.id == step_id), None)
    if step and not path:
        return step_summary(words, step) or words.step(step)
    if step and step.kind in ("switch", "split") and path.startswith("case "):
        return " → ".join(case_route(words, step.cases()[int(path.removeprefix("case ")) - 1][1]))
    if path == "void rule" and all(kind in words.events for kind in text.removeprefix("on ").split(", ")):
        return words.listed(words.events_named(text.removeprefix("on ").split(", ")))
    if " " in path and path != "first step":
        return words.sentence(text)
    value = text
    with suppress(ValueError):
        value = json.loads(text)
    return _in_words(words, path.rpartition(".")[2] if "with." not in path else "", value)


def _in_words(words: Vocabulary, key: str, value: object) -> str:
    if isinstance(value, bool):
        return words.gettext("Yes") if value else words.gettext("No")
    if isinstance(value, list):
        return words.listed(_in_words(words, key, item) for item in value)
    if isinstance(value, dict):
        given = ((name, item) for name, item in value.items() if item is not None)
        return words.listed(
            f"{words.label(labels.FIELDS, name)} {_in_words(words, name, item)}" for name, item in given
        )
    match key:
        case "when" | "audience":
            return words.condition(value)
        case "next" | "onTimeout" | "onError" | "first step":
            return words.target(str(value))
        case "on":
            return words.event(str(value))
        case "until":
            return words.moment(value)
        case "days" if value == "workdays":
            return words.gettext("Working days")
        case _ if value in labels.CHOICES.get(key, ()):
            return words.label(labels.CHOICES[key], str(value))
        case "delay" | "timeout" | "late" | "within" | "reenter":
            return words.duration(value)
    return words.message(str(value))
