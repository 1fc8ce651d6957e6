"""A draft as the editor shows it: its parts, the form of the chosen one, and each mistake at its field.

A part is a group of the flow's settings, a step by its number, or the YAML.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from console.editor import edits
from console.editor.fields import Group, Shown, Submitted
from console.editor.forms import settings_form, step_form
from console.editor.rewriting import rewrite, value_of
from console.editor.vocabulary import Vocabulary
from console.language import Language, translatable
from genjin.errors import InvalidInput
from genjin.language.definition import Flow
from genjin.language.outline import Outline, OutlineStep
from genjin.language.problems import Place, Problem
from genjin.language.validation import fields_of

YAML = "yaml"
_FORM = "f"

_NAMED_SETTINGS = {
    "trigger": (translatable("Trigger"), ("trigger",)),
    "void": (translatable("Void rules"), ("void",)),
    "sending": (translatable("Send window and batching"), ("sendWindow", "batch")),
    "goal": (translatable("Goal"), ("goal",)),
    "variables": (translatable("Variables"), ("context", "listen")),
}
_PLACED = {"flow", "version", "steps", *(key for _, keys in _NAMED_SETTINGS.values() for key in keys)}
SETTINGS = _NAMED_SETTINGS | {
    "about": (translatable("Title and exclusion"), tuple(key for key in fields_of(Flow) if key not in _PLACED))
}
"""Each group's label and keys."""


class Sheet:
    """Raises `InvalidFile` if the text is not even a YAML map."""

    def __init__(self, text: str, part: str, language: Language, live: Mapping[str, Flow] | None = None) -> None:
        self.text, self.outline = text, Outline(value_of(text))
        self.words = Vocabulary(self.outline, language, live)
        self.parts = [*SETTINGS, *map(str, self.words.numbers.values())]
        self.part = part if part in self.parts else self.parts[0]

    def step_of(self, part: str) -> OutlineStep | None:
        return self.words.steps[int(part) - 1] if part in self.parts and part not in SETTINGS else None

    @property
    def step(self) -> OutlineStep | None:
        return self.step_of(self.part)

    @cached_property
    def _form(self) -> Group:
        return step_form(self.words, self.step) if self.step else settings_form(self.words, SETTINGS[self.part][1])

    @cached_property
    def shown(self) -> Shown:
        place, value = (self.step.place, self.step.data) if self.step else ((), self.outline.data)
        return self._form.show(_FORM, place, value)

    def part_at(self, place: Place) -> str | None:
        numbers = self.words.numbers
        if holder := next((place[:length] for length in range(len(place), 0, -1) if place[:length] in numbers), None):
            return str(numbers[holder])
        return next((part for part, (_, keys) in SETTINGS.items() if place[:1] and place[0] in keys), None)

    def by_part(self, problems: Iterable[Problem]) -> dict[str | None, list[Problem]]:
        """Those under None concern the flow as a whole."""
        found = defaultdict(list)
        for problem in problems:
            found[self.part_at(problem.place)].append(problem)
        return found

    def by_field(self, problems: Iterable[Problem]) -> dict[str, list[Problem]]:
        """Each of this part's problems, under the name of the innermost field that holds its place."""
        found = defaultdict(list)
        for problem in self.by_part(problems)[self.part]:
            holders = [each for each in self.shown.walk() if problem.place[: len(each.place)] == each.place]
            found[holders[-1].name].append(problem)
        return found

    def submit(self, form: Submitted) -> tuple[str, str]:
        """Take the fields, and then the button that was pressed. Gives the new text, and the part to show next."""
        flow = self.outline.data
        if step := self.step:
            if repr(new := self._form.read(form, _FORM, step.data)) != repr(step.data):
                edits.replace_step(self.outline, step, new)
        else:
            flow = self._form.read(form, _FORM, flow)
        outline = Outline(flow)
        steps = Vocabulary(outline, self.words.language).steps
        chosen = _press(outline, steps, form, steps[int(self.part) - 1].data if step else None)
        if list(value_of(self.text))[-1:] == ["steps"] and "steps" in flow:
            flow["steps"] = flow.pop("steps")
        after = Vocabulary(Outline(flow), self.words.language).steps
        part = next((str(number) for number, each in enumerate(after, 1) if each.data is chosen), None)
        nearest = str(min(int(self.part), len(after))) if step else self.part
        return rewrite(self.text, flow), part or nearest


def _press(outline: Outline, steps: Sequence[OutlineStep], form: Submitted, chosen: Any) -> Any:
    """Gives the data of the step to show next. Buttons that add or remove a row are read by their fields."""

    def step(number: str) -> OutlineStep:
        if not (number.isdecimal() and 0 < int(number) <= len(steps)):
            raise InvalidInput(f"there is no step {number}")
        return steps[int(number) - 1]

    if kind := "".join(form.get("trigger", ())):
        edits.change_trigger(outline, kind)
    match "".join(form.get("do", ())).split(":", 2):
        case ["up" | "down" as direction, number]:
            edits.move_step(outline, step(number), -1 if direction == "up" else 1)
        case ["delete", number]:
            edits.remove_step(outline, step(number))
        case ["addBranch", number] if step(number).kind == "parallel":
            edits.add_branch(step(number))
        case ["removeBranch", number, name]:
            edits.remove_branch(step(number), name)
        case ["insert", kind]:
            match "".join(form.get("where", ())).split(":", 2):
                case ["after", number]:
                    *holder, position = step(number).place
                    return edits.add_step(outline, (*holder, int(position) + 1), kind)
                case ["branch", number, name] if name in step(number).branches:
                    return edits.add_step(outline, (*step(number).place, "parallel", name, 0), kind)
                case _:
                    return edits.add_step(outline, ("steps", 0), kind)
    return chosen
