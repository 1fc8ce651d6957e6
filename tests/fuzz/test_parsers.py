"""Damaged input is refused with a message, or is accepted and then works. `FUZZ_SECONDS=60` goes on for longer."""

import json
from collections import Counter
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path

from adapters.wecom.callbacks import read_callback
from adapters.wecom.crypto import cipher_for
from adapters.wecom.settings import WeComSettings
from cli.sandbox.callbacks import xml
from cli.sandbox.company import AES_KEY, CORP_ID, TOKEN, app_settings
from genjin.check.loading import load_flow, load_flows, read_document
from genjin.crm.jobs import job_definition, job_of, job_trigger
from genjin.crm.messages import Job, chained_message, parse_message
from genjin.errors import GenjinError
from genjin.events import Event
from genjin.jsondata import to_bytes
from genjin.language.definition import Definition
from genjin.machine.interpreter import Machine
from genjin.machine.outcomes import Accepted, Withdrawn
from genjin.machine.state import dump_state, load_state
from genjin.matching import event_match_keys
from tests.fuzz.mutations import ODD_TEXT, damage_bytes, damage_values, rounds

NOW = 1_800_000_000_000
_HEADER = {"ToUserName": CORP_ID, "FromUserName": "sys", "CreateTime": NOW // 1000, "MsgType": "event"}
_IDS = {"UserID": "li", "ExternalUserID": "c1"}
CALLBACKS = [
    _HEADER | fields
    for fields in (
        {"Event": "change_external_contact", "ChangeType": "add_external_contact", "WelcomeCode": "w", **_IDS},
        {
            "Event": "change_external_contact",
            "ChangeType": "del_external_contact",
            "Source": "DELETE_BY_TRANSFER",
            **_IDS,
        },
        {
            "Event": "change_external_chat",
            "ChangeType": "update",
            "UpdateDetail": "add_member",
            "ChatId": "g1",
            "MemChangeList": {"Item": ["c1", "c2"]},
        },
        {"Event": "template_card_event", "EventKey": "yes", "TaskId": "t1", "ResponseCode": "r"},
        {"Event": "sys_approval_change", "ApprovalInfo": {"SpNo": "1", "SpStatus": 2, "Applyer": {"UserId": "li"}}},
        {"Event": "kf_msg_or_event", "Token": "t", "OpenKfId": "k1"},
    )
]
_DATA = {
    "wsId": "65f000000000000000000001",
    "url": "https://shop.example.com/paid",
    "resultHandler": {"event": "done", "queue": "bots", "data": {"bot": 7}},
    "retry": {"attempts": 3, "delay": "1s", "factor": 2},
}
_CHAINED = [{"queue": "automation", "action": "createObject", "data": {"model": "task"}}]
MESSAGES = [
    {"type": "requestUrl", "id": "1", "runAt": "2027-03-01T10:00:00+08:00", "data": _DATA, "chained": _CHAINED},
    {"type": "createObject", "data": {"wsId": _DATA["wsId"], "model": "lead", "fields": {"title": "张三"}}},
    {"type": "deal.won", "id": 7, "time": NOW, "data": {"customerId": "c1", "amount": 9.5}},
]
_EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
FLOWS = {path.name: path.read_text(encoding="utf-8") for path in _EXAMPLES if ".test" not in path.name}


@contextmanager
def refusal_allowed(tally, given):
    tally["tried"] += 1
    try:
        yield
    except GenjinError as error:
        assert str(error).strip(), given
        tally["refused"] += 1
    except Exception as error:
        error.add_note(f"The input: {given!r:.3000}")
        raise


def both_happened(tally):
    return 0 < tally["refused"] < tally["tried"]


def must_be_storable(event):
    assert to_bytes(event.public())
    assert abs(event.time) < 2**63
    event_match_keys("default", event)


def must_run(definition, trigger, given):
    """An exception from the interpreter would fail a workflow's task for ever."""
    key = dict.fromkeys(definition.flow.trigger.instance_key if definition.flow.trigger else (), "k1")
    try:
        machine = Machine.start(definition, trigger, ref="ref", key=key, zone="Asia/Shanghai", now=(now := NOW))
        for _ in range(50):
            if effect := machine.next_effect(now):
                machine.outcome(effect.key, Accepted({}), now)
            elif closing := machine.closing():
                machine.outcome(closing[0].key, Withdrawn(), now)
            elif timer := machine.next_timer():
                machine.tick(now := max(now, timer))
            else:
                assert machine.finished, "it waits for nothing, with no timer"
                break
            to_bytes(machine.trace)
            machine = Machine(definition, load_state(dump_state(machine.state)))
    except Exception as error:
        raise AssertionError(f"accepted, and then it did not run: {given!r:.3000}") from error


def test_a_callback_is_refused_or_gives_events_that_can_be_stored():
    app = WeComSettings(**app_settings("http://127.0.0.1:1"))
    cipher, tally = cipher_for(TOKEN, AES_KEY, CORP_ID), Counter()
    for dice in rounds(2000):
        fields, layer = dice.choice(CALLBACKS), dice.choice(("values", "values", "plain", "sealed", "body"))
        odd = (*ODD_TEXT, {"Item": "x"}, ["a", "b"], {})
        plain = xml("xml", damage_values(dice, fields, odd) if layer == "values" else fields).encode(errors="replace")
        sealed = cipher.encrypt(plain := damage_bytes(dice, plain) if layer == "plain" else plain)
        sealed = damage_bytes(dice, sealed.encode()).decode(errors="replace") if layer == "sealed" else sealed
        query = {"msg_signature": cipher.sign("1", "n", sealed), "timestamp": "1", "nonce": "n"}
        body = xml("xml", {"Encrypt": sealed}).encode()
        with refusal_allowed(tally, (layer, plain)):
            for event in read_callback(app, query, damage_bytes(dice, body) if layer == "body" else body):
                must_be_storable(event)
    assert both_happened(tally)


def test_a_message_is_refused_or_gives_an_event_or_a_job_that_runs():
    tally = Counter()
    for dice in rounds(2000):
        message, by_value = dice.choice(MESSAGES), dice.random() < 0.7
        body = json.dumps(damage_values(dice, message) if by_value else message).encode()
        with refusal_allowed(tally, body := body if by_value else damage_bytes(dice, body)):
            parsed = parse_message(body, default_id="m1", now=NOW, zone_of=lambda _: UTC)
            if not isinstance(parsed, Job):
                must_be_storable(parsed[1])
                continue
            must_be_storable(trigger := job_trigger(parsed, body, NOW))
            must_run(job_definition(trigger), trigger, body)
            assert not parsed.chained or chained_message(job_of(trigger))
    assert both_happened(tally)


def test_a_flow_is_refused_or_runs():
    others, tally = {loaded.flow.name: loaded.flow for loaded in load_flows(FLOWS, others={})}, Counter()
    values = {name: read_document(text, file=name).value for name, text in FLOWS.items()}
    trigger = Event(id="e1", type="friend.added", time=NOW, data={"employeeId": "li", "customerId": "c1"})
    for dice in rounds(300):
        name = dice.choice(list(FLOWS))
        if dice.random() < 0.7:
            text = json.dumps(damage_values(dice, values[name]))
        else:
            text = damage_bytes(dice, FLOWS[name].encode()).decode(errors="replace")
        with refusal_allowed(tally, text):
            flow = load_flow(text, file=name, others=others)
            must_run(Definition.of(flow, others), trigger, text)
    assert both_happened(tally)
