import json

import pytest

from cli.main import run
from genjin.check import load_flows
from genjin.check.batches import notes_on_batches

TRIGGER = {"on": "lead.listed", "instanceKey": ["employeeId", "customerId"], "reenter": "never"}


def say(text, **more):
    return {"id": "say", "action": "sendText", "with": {"text": text, **more}}


def flow(*steps, **more):
    return json.dumps(
        {"trigger": TRIGGER, "void": [{"on": "deal.won"}], "batch": True, "steps": steps} | more, indent=1
    )


def noted(**texts):
    notes = notes_on_batches(load_flows(texts, others={}))
    return [note.message.partition(" can differ")[0] for note in notes]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("九折", []),
        ("${{ employee.name }} ${{ trigger.employeeId }} ${{ ctx.price }}", []),
        ("${{ customer.name }}", ["customer.name"]),
        ("${{ trigger.name }} ${{ ctx.price }}", ["trigger.name"]),
        ("${{ ctx.greeting }}", ["ctx.greeting"]),
        ("${{ ctx.heard }}", ["ctx.heard"]),
    ],
)
def test_only_inserts_that_can_differ_between_one_employees_customers_are_noted(text, expected):
    greet = {"id": "greet", "set": {"greeting": "你好 ${{ ctx.name }}"}}
    context = {"price": 99, "name": "${{ trigger.name }}", "heard": ""}
    listen = [{"on": "lead.asked", "set": {"heard": "${{ event.text }}"}}]
    assert noted(offer=flow(greet, say(text), context=context, listen=listen)) == expected


def test_attachments_and_called_flows_count_and_messages_that_need_no_batch_do_not():
    personal = "${{ trigger.name }}"
    link = {"link": {"title": personal, "url": "https://example.com"}}
    assert noted(offer=flow(say("九折", attachments=[link]))) == ["trigger.name"]
    called = json.dumps({"context": {"name": ""}, "steps": [say("${{ ctx.name }}")]})
    assert noted(offer=flow({"id": "sub", "call": "sub", "with": {"name": personal}}), sub=called) == ["ctx.name"]
    assert noted(offer=flow(say(personal), batch=False), chat=flow(say(personal, via="kf"))) == []


def test_a_note_names_its_line_and_does_not_fail_the_check(tmp_path, capsys):
    (file := tmp_path / "offer.yaml").write_text(text := flow(say("${{ customer.name }}")))
    line = next(number for number, each in enumerate(text.splitlines(), 1) if "customer.name" in each)
    assert run(["check", str(file)]) == 0
    assert f"{file}:{line}: note: customer.name can differ by customer" in capsys.readouterr().out
