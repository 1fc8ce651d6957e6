"""Renamed, unknown and ignored keys, and what a stored job means after the settings have changed."""

import json
from dataclasses import replace
from datetime import UTC

import pytest

from adapters.crm.settings import CrmSettings
from genjin.crm.jobs import job_arguments, job_of, job_trigger
from genjin.crm.keys import ASSUMED_KEYS, MessageKeys
from genjin.crm.messages import message_from_flow, parse_message, result_message, workspace_named
from genjin.errors import InvalidInput, PermanentError
from tests.crm.schemas import SCHEMAS

HANDLER = {"event": "done", "queue": "results"}
THEIRS = MessageKeys({"all": {"wsId": "workspaceId"}, "createObject": {"fields": "objectData"}})
LEAD = {"model": "lead", "workspaceId": "w1", "objectData": {"title": "张三"}}


def parse(body, keys):
    return parse_message(body, default_id="1", now=0, zone_of=lambda _: UTC, keys=keys)


def stored(data, keys=ASSUMED_KEYS, kind="createObject", **envelope):
    body = json.dumps({"type": kind, "data": data, **envelope}).encode()
    return job_trigger(parse(body, keys), body, 0)


def stored_by_the_first_release(data, kind="requestUrl", **envelope):
    message = json.dumps({"type": kind, "data": data, **envelope})
    return replace(stored({}, kind=kind), private={"message": message})


def refusal(trigger, keys=ASSUMED_KEYS):
    with pytest.raises(PermanentError) as raised:
        job_arguments(trigger, keys)
    assert raised.value.code == "unknown_key"
    return raised.value.message


def test_a_renamed_key_has_its_meaning_and_its_old_name_has_none():
    job = job_of(stored(LEAD, THEIRS))
    assert (job.workspace, job.arguments) == ("w1", {"model": "lead", "wsId": "w1", "fields": {"title": "张三"}})
    assert "data.fields (did you mean objectData?)" in refusal(stored({"fields": {}}, THEIRS), THEIRS)


@pytest.mark.parametrize(
    ("data", "envelope", "named"),
    [
        (LEAD, {}, "data.workspaceId, data.objectData"),
        ({"_wsId": "s3cret"}, {}, "data._wsId (did you mean wsId?)"),
        ({"link": "s3cret"}, {}, "data.link (did you mean links?)"),
        ({}, {"delay": "s3cret"}, "know delay"),
        ({"resultHandler": HANDLER | {"payload": "s3cret"}}, {}, "data.resultHandler.payload"),
        ({"retry": {"times": "s3cret"}}, {}, "data.retry.times"),
        ({"links": [{"model": "deal", "id": 1, "role": "s3cret"}]}, {}, "data.links.0.role"),
        ({"geo": {"lat": 1, "lon": 2}}, {}, "data.geo.lon"),
        ({}, {"chained": [{"queue": "q", "action": "a", "payload": "s3cret"}]}, "chained.0.payload"),
    ],
)
def test_an_unknown_key_anywhere_fails_the_job_by_name_unless_it_is_ignored(data, envelope, named):
    trigger = stored(data, **envelope)
    message = refusal(trigger)
    assert (named in message, "crm.ignored_keys" in message, "s3cret" in message) == (True, True, False)
    ignoring = MessageKeys(ignored=[key.name for key in job_of(trigger).unknown_keys])
    assert "s3cret" not in str(job_of(stored(data, ignoring, **envelope)).arguments)


def test_a_waiting_job_keeps_its_meaning_when_the_settings_change():
    before = MessageKeys({"all": {"fields": "a", "geo": "b", "isError": "failed"}}, ["botId"])
    after = MessageKeys({"all": {"fields": "b", "geo": "a"}})
    trigger = stored({"a": {"title": "x"}, "botId": 7, "resultHandler": HANDLER}, before)
    assert job_arguments(trigger, after) == {"fields": {"title": "x"}}
    assert json.loads(result_message(job_of(trigger)).body)["data"] == {"failed": False, "result": None}


def test_a_job_with_an_unknown_key_can_be_redriven_once_the_settings_know_it():
    trigger = stored({"objectData": {"title": "x"}, "botId": 7})
    assert "botId" in refusal(trigger, THEIRS)
    mended = MessageKeys({"all": {"fields": "objectData"}}, ["botId"])
    assert job_arguments(trigger, mended) == {"fields": {"title": "x"}}


def test_a_job_that_was_stored_in_the_wrong_workspace_is_not_redriven_there():
    assert "publish it again" in refusal(stored(LEAD), THEIRS)


@pytest.mark.parametrize(
    ("data", "arguments"),
    [
        ({"url": "u", "botId": 7, "resultHandler": HANDLER | {"own": 1}}, {"url": "u"}),
        ({"responseType": "arraybuffer", "response_type": 1, "expectType": "image/*"}, {}),
        ({"isFileResponse": "false", "expectType": "image/*"}, {"isFileResponse": "false"}),
        ({"bodyType": "json"}, {}),
        ({"method": "HEAD", "bodyType": "multipart"}, {"method": "HEAD"}),
        ({"method": "delete", "bodyType": "json"}, {"method": "delete"}),
        ({"method": "POST", "bodyType": "form"}, {"method": "POST", "bodyType": "form"}),
    ],
)
def test_a_job_of_the_first_release_runs_as_it_would_have(data, arguments):
    trigger = stored_by_the_first_release(data, source="crm")
    assert job_arguments(trigger, MessageKeys(SCHEMAS["renamed"].settings["keys"])) == arguments


@pytest.mark.parametrize("name", ["header", "ws_id", "body", "files", "paramsRaw"])
def test_a_job_that_the_first_release_would_have_failed_still_fails(name):
    assert name in refusal(stored_by_the_first_release({"method": "DELETE", name: "x"}))


@pytest.mark.parametrize(
    ("keys", "event", "cause"),
    [
        (THEIRS, {"data": {"wsId": "w1"}}, "workspaceId"),
        (MessageKeys({"envelope": {"data": "payload"}}), {"data": {"customerId": "c1"}}, "payload"),
    ],
)
def test_a_flow_event_under_the_old_names_is_not_stored_in_the_wrong_place_or_empty(keys, event, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse(json.dumps({"type": "deal.won"} | event).encode(), keys)


def test_a_malformed_message_is_filed_under_the_workspace_that_it_names():
    assert workspace_named(b'{"type": "sendFax", "data": {"workspaceId": "w1"}}', THEIRS) == "w1"


def test_a_flow_emits_to_its_own_workspace_only():
    emitted = message_from_flow("deal.won", {}, message_id="k", workspace="w1", keys=THEIRS)
    assert parse(emitted, THEIRS)[0] == "w1"
    with pytest.raises(PermanentError, match="another workspace"):
        message_from_flow("createObject", {"workspaceId": "w2"}, message_id="k", workspace="default", keys=THEIRS)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"keys": {"createobject": {"fields": "x"}}}, "no table createobject"),
        ({"keys": {"all": {"workspaceId": "wsId"}}}, "on the left goes genjin's name"),
        ({"keys": {"createObject": {"fields": "model"}}}, "model and fields would both be called model"),
        ({"keys": {"geo": {"lat": ""}}}, "geo.lat is empty"),
        ({"fields": {"chats": {"objectId": "object.id"}}}, "no . or dot"),
        ({"fields": {"all": {"_wsId": "$where"}}}, "no . or dot"),
        ({"stored_models": {"order": "Order"}}, "not in crm.models"),
    ],
)
def test_names_that_could_not_work_are_refused_at_the_start(settings, cause):
    with pytest.raises(ValueError, match=cause):
        CrmSettings(**settings)
