import json
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genjin.crm.keys import MessageKeys
from genjin.crm.messages import JOB_TYPES, chained_message, parse_message, result_message
from genjin.errors import InvalidInput, PermanentError
from tests.crm.schemas import ASSUMED

HANDLER = {"event": "done", "queue": "results", "data": {"botId": 7}}


def parse(message, schema=ASSUMED):
    body = message if isinstance(message, bytes) else json.dumps(schema.message(message)).encode()
    keys = MessageKeys(schema.settings.get("keys"), ["botId"])
    return parse_message(body, default_id="from-amqp", now=1000, zone_of=lambda _: ZoneInfo("Asia/Shanghai"), keys=keys)


def request(data=None, **envelope):
    return {"type": "requestUrl", "data": {"url": "https://example.com"} | (data or {}), **envelope}


def test_a_bare_message_is_a_job_with_the_old_workers_retries():
    job = parse(request())
    assert (job.id, job.workspace, job.run_at) == ("from-amqp", "default", None)
    assert job.retry == {"attempts": 5, "delay": "3s", "factor": 1}


def test_a_jobs_arguments_leave_out_what_is_not_for_its_action(schema):
    job = parse(request({"resultHandler": HANDLER}, id=7, chained=[{"queue": "q", "action": "a"}]), schema)
    assert job.id == "7"
    assert job.arguments == {"url": "https://example.com"}


@pytest.mark.parametrize("written", ["2027-03-01T10:00:00+08:00", "2027-03-01 10:00", 1803866400000])
def test_run_at_is_a_time_or_an_epoch(schema, written):
    assert parse(request(runAt=written), schema).run_at == 1803866400000


def test_a_type_with_a_dot_is_a_flow_event(schema):
    given = {"type": "deal.won", "time": 1803866400000, "data": {"wsId": "w1", "customerId": "c1"}}
    workspace, event = parse(given, schema)
    assert (workspace, event.id, event.source, event.data["customerId"]) == ("w1", "from-amqp", "queue", "c1")
    assert event.time == 1803866400000


def test_listed_keys_and_nulls_are_ignored():
    job = parse(request({"botId": 1, "other": None, "headers": None, "resultHandler": None, "paramsRaw": ""}))
    assert job.ignored == ["botId"]
    assert JOB_TYPES[job.type].read(job.arguments, {}).headers == {}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"{", "not valid JSON"),
        (b"\xff\xfe", "not valid JSON"),
        (b"[]", "JSON object"),
        (b'{"type": "requestUrl", "data": {"params": {"a": 1e999}}}', "too large"),
        pytest.param(b" " * (2**20 + 1), "1 MiB", id="large"),
        pytest.param(b'{"type": "requestUrl", "data": {"a": %b}}' % (b"[" * 70 + b"]" * 70), "64", id="deep"),
        ({"type": "sendFax"}, "sendFax is not a known type"),
        ({"type": "requestUrl", "data": "s3cret"}, "data is a JSON object"),
        (request({"wsId": {"$ne": "s3cret"}}), "wsId"),
        (request(runAt="s3cret"), "runAt"),
        (request({"runAt": 1803866400000}), "runAt goes beside data"),
        (request(resultHandler=HANDLER), "resultHandler goes inside data"),
        (request(chained=[{"action": "s3cret"}]), "chained.0: queue"),
        (request({"resultHandler": {"event": "s3cret"}}), "resultHandler: queue"),
        (request({"retry": {"attempts": 0}}), "retry: attempts"),
        ({"type": "deal.won", "runAt": 1803866400000}, "runAt"),
    ],
)
def test_a_malformed_message_is_refused_with_its_cause_and_without_its_values(message, cause):
    with pytest.raises(InvalidInput, match=cause) as raised:
        parse(message)
    assert "s3cret" not in str(raised.value)


def test_a_result_keeps_its_id_on_a_repeat_and_differs_from_an_earlier_failure(schema):
    job = parse(request({"resultHandler": HANDLER}), schema)
    success = result_message(job, result={"n": 7615917337495251231})
    failure = result_message(job, error={"kind": "permanent", "code": "c", "message": "m"})
    assert success.id == result_message(job, result=None).id != failure.id
    assert schema.report(json.loads(success.body)) == {
        "type": "done",
        "id": success.id,
        "data": {"botId": 7, "isError": False, "result": {"n": 7615917337495251231}},
    }
    assert schema.report(json.loads(failure.body))["data"] == {
        "botId": 7,
        "isError": True,
        "error": {"kind": "permanent", "code": "c", "message": "m"},
    }


def test_a_chain_hands_on_its_rest_and_its_workspace(schema):
    entries = [{"queue": "q", "action": "requestUrl"}, {"queue": "r", "action": "x", "data": {"wsId": "w2"}}]
    first = chained_message(parse(request({"wsId": "w1"}, chained=entries), schema))
    second = chained_message(parse(first.body, schema))
    assert (first.queue, parse(first.body, schema).workspace) == ("q", "w1")
    assert json.loads(second.body) == schema.message(
        {"type": "x", "id": second.id, "data": {"wsId": "w2"}, "chained": []}
    )
    assert first.id != second.id


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize("kind", JOB_TYPES)
@given(st.data())
def test_any_json_is_read_or_refused_and_never_crashes(kind, draw):
    names = [field.alias for field in JOB_TYPES[kind].arguments.model_fields.values()] + ["retry", "resultHandler"]
    data = draw.draw(st.dictionaries(st.sampled_from(names), ANY_JSON, max_size=3))
    envelope = draw.draw(st.dictionaries(st.sampled_from(["id", "runAt", "chained"]), ANY_JSON, max_size=1))
    try:
        job = parse(json.dumps({"type": kind, "data": data, **envelope}).encode())
        assert job.id
        JOB_TYPES[kind].read(job.arguments, {})
    except (InvalidInput, PermanentError) as error:
        assert str(error)
