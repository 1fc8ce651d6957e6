"""The example flows from which a new flow starts."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from console.editor.rewriting import value_of
from console.language import translatable
from genjin.jsondata import JsonObject
from genjin.language.outline import Outline

BLANK = "blank"

_HERE = Path(__file__).parent
# A wheel has them in this package. A checkout has them at its root.
_FOLDER = _HERE / "example_flows" if (_HERE / "example_flows").is_dir() else _HERE.parents[1] / "examples"
_TESTS = ".test.yaml"
_BLANK_FLOW = """\
title: Untitled
trigger:
  on: friend.added
  instanceKey: [employeeId, customerId]
  reenter: afterEnd
void:
  - on: friend.removed
steps:
  - id: wait
    delay: 1d
"""
_ABOUT = {
    "onboarding": translatable("A welcome, a tip on day two, and a check-in for those who stayed silent for a week."),
    "birthday": translatable("Greets each customer on their birthday, once their record has the date."),
    "weekly-vip": translatable("Every Friday, a message to the customers who have the tag VIP."),
    "win-back": translatable("A coupon for those who have not bought for 60 days, with a count of who comes back."),
    "offer-test": translatable("Finds out which of two offers sells more, against customers who get neither."),
    "unpaid-order": translatable("Reminds a customer of an unpaid order twice, and then tells their employee."),
    "shop-order": translatable("Reminds a buyer of an unpaid order, when the shop knows only their phone number."),
    "keyword-reply": translatable("Answers a question about prices, and calls a person in when asked."),
    "group-join": translatable("Tells the team of a new group member, and tries two offers a day later."),
    "webinar": translatable("A reminder an hour before it starts, and the replay for those who miss it."),
    "discount-approval": translatable("Grants a small discount at once, and asks a manager about a large one."),
}
"""In the order in which they are offered. Any other example comes last, described by its first line."""


@dataclass(frozen=True)
class Example:
    name: str
    text: str
    outline: Outline

    @property
    def about(self) -> str:
        return _ABOUT.get(self.name) or (self.text.partition("\n")[0][1:].strip() if self.text[0] == "#" else "")


@cache
def examples() -> dict[str, Example]:
    texts = {file.stem: file.read_text("utf-8") for file in _FOLDER.glob("*.yaml") if not file.name.endswith(_TESTS)}
    names = dict.fromkeys([*(name for name in _ABOUT if name in texts), *sorted(texts), BLANK])
    texts[BLANK] = _BLANK_FLOW
    return {name: Example(name, texts[name], Outline(value_of(texts[name]))) for name in names}


def called_by(example: Example) -> list[str]:
    names = [name for _, name in example.outline.calls()]
    return list(dict.fromkeys([*names, *(deeper for name in names for deeper in called_by(examples()[name]))]))


@cache
def sample_events() -> dict[str, JsonObject]:
    """For each type of event in the examples' tests: the data of the first one."""
    found: dict[str, JsonObject] = {}
    for file in sorted(_FOLDER.glob(f"*{_TESTS}")):
        for test in value_of(file.read_text("utf-8"))["tests"]:
            for event in (event for event in test.get("events", ()) if "type" in event):
                found[event["type"]] = event.get("data", {}) | found.get(event["type"], {})
    return found
