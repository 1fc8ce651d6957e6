"""The forms, as the console draws them and reads them back."""

import random

import pytest
from pydantic import BaseModel

from console.editor import forms
from console.editor.examples import BLANK, examples
from console.editor.fields import ABSENT
from console.editor.labels import STEPS
from console.editor.rewriting import value_of
from console.editor.sheet import Sheet
from genjin.actions.contract import Contract
from genjin.check import InvalidFlow, load_flow
from genjin.language.outline import leaves
from tests.console.editor.pages import Editing

UNUSUAL = """\
title: 42
trigger:
  schedule: {at: "9:00:30", days: [Friday]}
  audience: |
    'VIP' in customer.tags // and nobody else
      && true
  maxAudience: 10
  reenter: 1d12h
batch: false
context: {price: 9.90, n: 1, text: "1", empty: "", nothing: null, lines: "a\\nb", list: [1, {a: b}]}
void: never
sendWindow: {at: "10:00", days: [fri, mon]}
steps:
  - {id: 1, delay: 1500ms, when: false, typo: 1}
  - id: send
    action: sendText
    with:
      text: "\\n <b>你好</b> & </textarea>\\r\\n"
      attachments: [{image: a.png}, {link: {title: 甲, url: "https://example.com"}}]
      transactional: "${{ ctx.n == 1 }}"
    await: none
    retry: {factor: 1.5}
  - {id: tag, action: tag, with: {add: 7, remove: []}, next: nowhere}
  - {id: unknown, action: fly, with: {to: moon}}
  - {id: none}
  - just text
"""
TEXTS = {name: example.text for name, example in examples().items()} | {"unusual": UNUSUAL}


def submitted(sheet, **values):
    """What a browser sends for a form that shows the sheet."""
    return {each.name: [each.field.widget, *each.texts] for each in sheet.shown.walk()} | values


def press(text, part, do, **values):
    sheet = Sheet(text, part, "en")
    return sheet.submit(submitted(sheet, do=[do], **values))


def ids(text):
    return [step.id for step in Sheet(text, "", "en").words.steps]


@pytest.mark.parametrize("name", TEXTS)
async def test_opening_and_saving_any_form_of_any_example_changes_nothing(client, name):
    await client.post("/editor", data={"example": BLANK, "name": name})
    editing = Editing(client, name)
    saved = await editing.change("yaml", text=TEXTS[name])
    for part in Sheet(TEXTS[name], "", "en").parts:
        form = await editing.form(part)
        assert any(field.startswith("f.") for field in form) or name == "unusual"
        assert (await editing.post(form))["revision"] == saved["revision"], await editing.text()


@pytest.mark.parametrize("seed", range(10))
def test_after_any_presses_of_buttons_saving_a_form_still_changes_nothing(seed):
    chance = random.Random(seed)
    text = chance.choice(list(TEXTS.values()))
    for _ in range(12):
        sheet = Sheet(text, "", "zh")
        sheet = Sheet(text, chance.choice(sheet.parts), "zh")
        assert sheet.submit(submitted(sheet)) == (text, sheet.part)
        buttons = [f"insert:{chance.choice(list(STEPS))}"]
        buttons += [f"{verb}:{sheet.part}" for verb in ("up", "down", "delete") if sheet.step]
        buttons += [f"add:{each.name}" for each in sheet.shown.walk() if each.field.widget == "rows"]
        text, _ = press(text, sheet.part, chance.choice(buttons), where=[f"after:{sheet.part}" if sheet.step else ""])


@pytest.mark.parametrize("name", examples())
def test_every_value_of_an_example_has_a_proper_field(name):
    text, covered = TEXTS[name], set()
    for part in Sheet(text, "", "en").parts:
        for shown in Sheet(text, part, "en").shown.walk():
            assert shown.field.widget != "any", shown.name
            if shown.has_value and not shown.children:
                covered.add(shown.place)
                assert shown.field.widget == "rows" or shown.field.from_texts(shown.texts) is not ABSENT
    for place, _ in leaves(value_of(text)):
        assert place[-1] == "action" or any(place[:length] in covered for length in range(len(place) + 1)), place


def test_a_custom_action_gets_a_form_from_its_arguments(monkeypatch):
    class Coupon(BaseModel):
        amount: int
        when: str = "now"
        shops: list[str] = []
        urgent: bool = False

    monkeypatch.setattr(forms, "flow_contracts", lambda: {"coupon": Contract(name="coupon", arguments=Coupon)})
    sheet = Sheet("steps:\n  - {id: give, action: coupon}\n", "1", "en")
    typed = {"amount": ["number", "20"], "when": ["text", "a && b"], "shops": ["names", "甲", ""]}
    form = submitted(
        sheet, **{f"f.with.{key}": texts for key, texts in (typed | {"urgent": ["checkbox", "on"]}).items()}
    )
    [step] = value_of(sheet.submit(form)[0])["steps"]
    assert step["with"] == {"amount": 20, "when": "a && b", "shops": ["甲"], "urgent": True}


def test_jumps_follow_a_step_that_is_renamed_or_deleted():
    text, _ = press(TEXTS["onboarding"], "4", "", **{"f.id": ["text", "第七天"]})
    assert text == TEXTS["onboarding"].replace("daySeven", "第七天")
    text, part = press(text, "4", "delete:4")
    assert (value_of(text)["steps"][1]["onTimeout"], part) == ("checkIn", "4")
    load_flow(text, file="onboarding.yaml", others={})


def test_steps_inside_a_branch_are_added_moved_and_deleted():
    text, part = press(TEXTS["group-join"], "trigger", "insert:tag", where=["branch:1:customer"])
    assert (ids(text)[:4], part) == (["arrive", "announce", "tag1", "settle"], "3")
    text, part = press(text, part, "down:3")
    assert (ids(text)[2:4], part) == (["settle", "tag1"], "4")
    assert press(text, part, "delete:4")[0] == TEXTS["group-join"]


def test_a_mistake_is_shown_at_its_own_field_even_if_the_line_has_others():
    text = "steps:\n  - {id: say, action: sendText, with: {text: '{{ name }}'}, onError: nowhere}\n"
    with pytest.raises(InvalidFlow) as refused:
        load_flow(text, file="flow.yaml", others={})
    assert Sheet(text, "1", "en").by_field(refused.value.problems).keys() == {"f.with.text", "f.onError"}


def test_a_mistake_in_chinese_names_fields_as_the_form_does():
    text = "steps:\n  - {id: a, action: tag}\n  - {id: b, action: notifyRobot}\n"
    with pytest.raises(InvalidFlow) as refused:
        load_flow(text, file="flow.yaml", others={})
    first, second = (" ".join(Sheet(text, "", "zh").words.mistake(each)) for each in refused.value.problems)
    assert "“添加标签”" in first and "tag" not in first
    assert second.strip() == "请填写“文字内容”。"


def test_a_weekly_flow_becomes_a_single_campaign_with_the_same_audience():
    text, _ = press(TEXTS["weekly-vip"], "trigger", "", trigger=["once"])
    text, _ = press(text, "trigger", "", **{"f.trigger.schedule.once": ["datetime-local", "2027-03-08T10:00"]})
    trigger = load_flow(text, file="flow.yaml", others={}).trigger
    assert (trigger.schedule.once, trigger.audience) == ("2027-03-08 10:00", "'VIP' in customer.tags")
