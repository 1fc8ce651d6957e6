"""A customer-service conversation goes to a person when no flow answers it."""

import asyncio

from adapters.mongo.connection import Mongo
from genjin.durations import HOUR, MINUTE
from tests.support.waiting import eventually
from tests.wecom.play import act

READ_STATE, CHANGE_STATE = "kf/service_state/get", "kf/service_state/trans"


def stored(system):
    return system.services.get(Mongo).own("kf_unanswered")


async def write(play, customer, text, **how):
    """Returns once the message is an event."""
    count = len(await play.events(customer=customer))
    await play.sandbox.kf_write(customer, text, **how)

    async def is_read():
        return len(await play.events(customer=customer)) > count

    await eventually(is_read)


async def let_time_pass(system, customer, overdue=0):
    """The workspace `default` waits an hour, so that no flow of a test is ever too slow."""
    due = {"$subtract": [{"$toLong": "$$NOW"}, overdue]}
    await stored(system).update_many({"customer": customer, "due": {"$exists": True}}, [{"$set": {"due": due}}])


async def nothing_waits(system, customer):
    async def done():
        return not await stored(system).find_one({"customer": customer, "due": {"$exists": True}})

    await eventually(done)


def state_of(sandbox, customer):
    return sandbox.kf_conversation(customer)["state"]


async def test_a_conversation_that_no_flow_answers_goes_to_the_queue_unless_a_person_has_it(system, desk):
    await desk.kf_write("d-taken", "在吗", human=True)
    await desk.kf_write("d-ended", "在吗")
    desk.kf_end("d-ended")
    await desk.kf_write("d-waiting", "在吗", times=2)
    await eventually(lambda: state_of(desk, "d-waiting") == "queued")
    for customer in ("d-taken", "d-ended"):
        await nothing_waits(system, customer)
    assert [state_of(desk, customer) for customer in ("d-taken", "d-ended")] == ["agent", "ended"]
    assert [call["body"]["external_userid"] for call in desk.calls(CHANGE_STATE)] == ["d-waiting"]


async def test_an_answered_message_is_not_handed_over_even_if_it_is_read_again_but_the_next_one_is(
    play, sandbox, system
):
    await play.publish(act("sendText", {"text": "答"}), on="customer.replied", when=f"event.text == '{play.flow}'")
    await write(play, "h-answered", play.flow)
    await play.result("h-answered")
    await system.services.get(Mongo).own("kf_accounts").update_many({"account": "wk1"}, {"$unset": {"cursor": ""}})
    await write(play, "h-bystander", "在吗")
    await let_time_pass(system, "h-answered")
    await nothing_waits(system, "h-answered")
    assert (state_of(sandbox, "h-answered"), state_of(sandbox, "h-bystander")) == ("new", "new")

    await write(play, "h-answered", "别的问题")
    await let_time_pass(system, "h-answered")
    await eventually(lambda: state_of(sandbox, "h-answered") == "queued")


async def test_an_answer_that_fails_is_no_answer(play, sandbox, system):
    await play.publish(act("sendText", {"text": "答"}), on="customer.replied", when=f"event.text == '{play.flow}'")
    sandbox.inject("kf/send_msg", errcode=40201, containing="h-failed")
    await write(play, "h-failed", play.flow)
    await play.error("h-failed")
    await let_time_pass(system, "h-failed")
    await eventually(lambda: state_of(sandbox, "h-failed") == "queued")


async def test_a_flow_that_answers_during_the_hand_over_keeps_the_conversation(play, sandbox, system):
    await play.publish(act("sendText", {"text": "答", "via": "kf", "openKfId": "wk1"}), on="answer.due")
    answered = asyncio.Event()

    async def answer(call):
        await system.send("answer.due", {"state": play.flow, "customerId": "h-race"})
        await play.result("h-race")
        answered.set()

    sandbox.after(READ_STATE, answer, containing="h-race")
    await write(play, "h-race", "在吗")
    await let_time_pass(system, "h-race")
    await eventually(answered.is_set)
    await write(play, "h-later", "在吗")
    await let_time_pass(system, "h-later")
    await eventually(lambda: state_of(sandbox, "h-later") == "queued")
    assert (state_of(sandbox, "h-race"), play.texts("h-race")) == ("new", ["答"])


async def test_after_an_outage_the_flows_get_time_to_answer_first(play, sandbox, system):
    await write(play, "h-outage", "在吗")
    await let_time_pass(system, "h-outage", overdue=HOUR)
    await eventually(lambda: stored(system).find_one({"customer": "h-outage", "postponed": True}))
    assert sandbox.calls(READ_STATE, "h-outage") == []
    await let_time_pass(system, "h-outage", overdue=MINUTE)
    await eventually(lambda: state_of(sandbox, "h-outage") == "queued")


async def test_a_hand_over_outlives_its_worker_and_a_refusal(play, sandbox, system):
    (worker,) = system.workers
    sandbox.before(READ_STATE, lambda call: worker.kill(), containing="h-killed")
    sandbox.inject(CHANGE_STATE, errcode=60020, containing="h-killed")
    await write(play, "h-killed", "在吗")
    await let_time_pass(system, "h-killed")
    await eventually(lambda: sandbox.calls(READ_STATE, "h-killed"))
    await system.start(worker)
    for errcodes in ([60020], [60020, 0]):
        await let_time_pass(system, "h-killed")
        await eventually(lambda n=errcodes: [call["errcode"] for call in sandbox.calls(CHANGE_STATE, "h-killed")] == n)
    assert state_of(sandbox, "h-killed") == "queued"
    await nothing_waits(system, "h-killed")


async def test_the_action_hands_over_to_the_queue_or_an_agent_and_takes_nothing_from_a_person(play, sandbox, system):
    to_whom = {"id": "pick", "switch": [{"when": "trigger.customerId.startsWith('a-queue')", "next": "queue"}]}
    named = act("handOver", {"to": "${{ trigger.customerId == 'a-wrong' ? 'nobody' : 'Wang' }}"}, next="end")
    await play.publish(
        to_whom, named, act("handOver", id="queue"), on="customer.replied", when=f"event.text == '{play.flow}'"
    )
    sandbox.inject(CHANGE_STATE, lose=True, containing="a-queue-lost")
    sandbox.before(CHANGE_STATE, lambda call: sandbox.kf_take("a-queue-raced"), containing="a-queue-raced")
    sandbox.before(READ_STATE, lambda call: sandbox.kf_end("a-ended"), containing="a-ended")
    expected = {
        "a-queue": {"state": "queued", "agent": None},
        "a-queue-lost": {"state": "queued", "agent": None},
        "a-queue-raced": {"state": "agent", "agent": "li"},
        "a-named": {"state": "agent", "agent": "Wang"},
        "a-taken": {"state": "agent", "agent": "li"},
        "a-ended": {"state": "ended", "agent": None},
    }
    for customer in (*expected, "a-wrong"):
        await sandbox.kf_write(customer, play.flow, human=customer == "a-taken")
    for customer, result in expected.items():
        assert await play.result(customer) == sandbox.kf_conversation(customer) == result
        await nothing_waits(system, customer)

    assert (await play.error("a-wrong"))["code"] == "95014"
    await let_time_pass(system, "a-wrong")
    await eventually(lambda: state_of(sandbox, "a-wrong") == "queued")
