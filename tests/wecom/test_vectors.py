"""Samples from other projects' tests. They are read from the folder that GENJIN_WECOM_VECTORS names."""

import json
import os
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from adapters.wecom.callbacks import answer_url_check, read_callback
from adapters.wecom.crypto import CallbackCipher
from adapters.wecom.events import events_of
from adapters.wecom.settings import WeComSettings
from adapters.wecom.xml_fields import read_fields
from genjin.check.builtin_events import lacking

FOLDER = os.environ.get("GENJIN_WECOM_VECTORS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="GENJIN_WECOM_VECTORS is not set")

MEANING = {
    "delete_user": ("employee.left", {"employeeId": "zhangsan"}),
    "add_external_contact": ("friend.added", {"employeeId": "zhangsan", "state": "teststate", "half": False}),
    "no_welcome_code": ("friend.added", {"state": None, "half": False}),
    "add_half_external_contact": ("friend.added", {"half": True}),
    "del_external_contact": ("friend.removed", {"by": "employee"}),
    "del_follow_user": ("friend.removed", {"by": "customer"}),
    "by_transfer": ("customer.transferred", {"employeeId": "zhangsan"}),
    "transfer_fail": ("customer.transferFailed", {"reason": "customer_refused"}),
    "msg_audit_approved": ("customer.consented", {"employeeId": "zhangsan"}),
    "edit_external_contact": ("customer.updated", {"employeeId": "zhangsan"}),
    "customer_start_chat": ("customer.replied", {"via": "acquisition"}),
    "dismiss": ("group.dismissed", {"groupId": "CHAT_ID"}),
    "add_member": ("group.joined", {"customerId": "Jack"}),
    "change_external_chat.update": ("group.joined", {"customerId": "Jack"}),
    "del_member": ("group.left", {"groupId": "CHAT_ID"}),
    "sys_approval_change": ("approval.changed", {"approvalId": "201910220003", "status": "pending"}),
    "template_card_event": ("card.clicked", {"taskId": "taskid111", "choice": "key111"}),
}


def samples(pattern):
    return pytest.mark.parametrize("file", sorted(Path(FOLDER).glob(pattern)) if FOLDER else [], ids=lambda f: f.stem)


def test_the_folder_has_samples():
    assert list(Path(FOLDER).glob("crypto/*.json")) and list(Path(FOLDER).glob("events*/*.xml"))


@samples("crypto/*.json")
def test_the_cipher_agrees_with_other_implementations(file):
    vector = json.loads(file.read_bytes())
    plain = vector["expected_plaintext"].encode()
    cipher = CallbackCipher(vector["token"] or "", vector["encoding_aes_key"], vector["corp_id"])
    assert cipher.decrypt(vector["encrypt"]) == plain
    assert cipher.encrypt(plain, bytes.fromhex(vector["random_prefix_hex"])) == vector["encrypt"]
    if vector["token"]:
        assert cipher.sign(vector["timestamp"], vector["nonce"], vector["encrypt"]) == vector["msg_signature"]
    if query := dict(parse_qsl(vector.get("query_string") or "")):
        keys = {"corp_id": vector["corp_id"], "token": vector["token"], "aes_key": vector["encoding_aes_key"]}
        app = WeComSettings(agent_id=1, secret="s", **keys)
        if vector["kind"] == "url_verification":
            assert answer_url_check(app, query) == plain
        else:
            assert read_callback(app, query, vector["body"].encode()) == events_of(read_fields(plain))


@samples("events*/*.xml")
def test_each_sample_is_the_right_event(file):
    unmapped = (f"wecom.{file.stem.partition('.')[0]}", {})
    kind, data = MEANING.get(file.stem) or MEANING.get(file.stem.rpartition(".")[2], unmapped)
    events = events_of(read_fields(file.read_bytes()))
    assert {event.type for event in events} == {kind}
    assert events[0].data.items() >= data.items()
    assert lacking(kind, list(events[0].data)) == []
    assert not {"WelcomeCode", "Token", "ResponseCode"} & events[0].data.keys()
    assert ("welcomeCode" in events[0].private) == (b"<WelcomeCode>" in file.read_bytes())
