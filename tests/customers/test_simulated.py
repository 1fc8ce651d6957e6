"""Records, opt-outs and schedules on the virtual clock."""

import pytest

from genjin.check import load_flow
from genjin.language.definition import Definition
from genjin.language.problems import InvalidFile
from genjin.machine.copying import wanted_copy
from genjin.routing import copy_to_screen
from tests.core.playing import START, event, flow, play, send, stored, tell

BY_CUSTOMER = "{on: a.started, instanceKey: customerId, reenter: afterEnd}"
ONLY_CUSTOMER = {"customerId": "c1"}
OUT, IN = "customer.optedOut", "customer.optedIn"
TWO = [{"customerId": name, "employees": ["li"]} for name in ("c1", "c2")]


def daily(most=5, steps=tell("hello")):  # noqa: B008
    return flow(steps, trigger=f'{{schedule: {{at: "11:00"}}, maxAudience: {most}, reenter: afterEnd}}', batch="true")


@pytest.mark.parametrize(
    ("steps", "data", "fields"),
    [
        (send("a"), {"employeeId": "li"}, None),
        (tell("a"), {}, None),
        (send("a", arguments={"via": "kf"}), {}, None),
        (send("a"), {}, ([], ["id"])),
        (tell("a", "${{ customer.name }}", when="employee.name != null"), {}, (["name"], ["name"])),
    ],
)
def test_an_instance_copies_only_what_it_reads(steps, data, fields):
    trigger = "{on: a.started, instanceKey: customerId, reenter: never, when: size(customer.tags) > 0}"
    definition = Definition(flow=load_flow(flow(steps, trigger=trigger), file="f", others={}))
    started = stored("a.started", data=ONLY_CUSTOMER | data)
    wanted = wanted_copy("w", definition, started)
    assert (wanted and (wanted.customer_fields, wanted.employee_fields)) == fields
    assert copy_to_screen("w", started, [definition]).customer_fields == ["tags"]


def test_an_action_takes_the_employee_who_added_the_customer_last_and_is_still_their_contact():
    steps = "\n".join(
        [send("one"), "{id: wait, delay: 1d}", send("two"), send("other", arguments={"customerId": "c2"})]
    )
    events = [
        event("0s", "a.started", ONLY_CUSTOMER),
        event("1h", "friend.removed", {"employeeId": "wang"} | ONLY_CUSTOMER),
    ]
    played = play(flow(steps, trigger=BY_CUSTOMER), events, customers=[ONLY_CUSTOMER | {"employees": ["li", "wang"]}])
    assert [action["with"].get("employeeId") for action in played.seen["actions"]] == ["wang", "li", None]


def test_a_step_reads_what_the_steps_before_it_changed():
    steps = [
        "{id: keep, action: setCustomer, with: {attributes: {level: 2}}}",
        "{id: mark, action: tag, with: {add: 等级/VIP}}",
        tell("say", "${{ customer.attributes.level }} ${{ customer.tags[0] }} ${{ employee.name }}"),
    ]
    played = play(flow("\n".join(steps)), customers=TWO, employees=[{"employeeId": "LI", "name": "李雷"}])
    assert played.seen["actions"][-1]["with"]["text"] == "2 VIP 李雷"


def test_a_claimed_alias_is_a_permanent_error():
    customers = [{"customerId": "c2", "aliases": {"unionId": "u1"}}]
    played = play(flow("{id: keep, action: setCustomer, with: {aliases: {unionId: u1}}}"), customers=customers)
    assert "alias_taken: the alias unionId u1 belongs to the customer c2" in played.only["reason"]


@pytest.mark.parametrize(
    ("choices", "actions"),
    [([], ["a@0s", "b@0s", "c@0s"]), ([OUT], ["b@0s", "c@0s"]), ([OUT, IN], ["a@0s", "b@0s", "c@0s"])],
)
def test_an_opt_out_spares_only_transactional_messages_and_those_to_a_group(choices, actions):
    steps = [send("a"), send("b", arguments={"transactional": True}), send("c", arguments={"groupId": "g1"})]
    played = play(flow("\n".join(steps)), [*(event("0s", kind, ONLY_CUSTOMER) for kind in choices), START])
    assert (played.actions, played.only["status"]) == (actions, "completed")


def test_a_flow_that_adds_the_opt_out_tag_silences_its_own_next_message():
    played = play(flow("\n".join(["{id: mark, action: tag, with: {add: 退订}}", send("a", saveAs="a")])), customers=TWO)
    assert (played.actions, played.only["ctx"]) == (["mark@0s"], {"a": {"sent": False, "reason": "optedOut"}})


def test_an_opt_out_withdraws_an_awaited_task_and_is_no_timeout():
    steps = "\n".join([send("a", timeout="1d", **{"await": "confirmed"}), tell("next")])
    played = play(flow(steps), [START, event("1h", OUT, ONLY_CUSTOMER)], results={"a": {"confirmAfter": "never"}})
    assert (played.actions, played.withdrawn, played.ends) == (["a@0s", "next@1h"], ["a@1h"], ["completed@1h"])


def test_a_schedule_follows_pause_and_publish():
    events = [{"at": "2h", "pause": "f"}, {"at": "1d2h", "resume": "f"}, {"at": "2d2h", "publish": "later"}]
    later = {"later": "flow: f\n" + daily().replace("11:00", "15:00")}
    assert play(daily(), events, later=later, customers=TWO[:1], runFor="3d6h").actions == [
        "hello@1h",
        "hello@2d1h",
        "hello@2d5h",
        "hello@3d5h",
    ]


def test_a_run_that_is_too_large_or_over_a_day_late_starts_nobody():
    too_large = play(daily(most=1), [], customers=TWO, runFor="1d")
    assert too_large.actions == []
    assert "2 customers match, and maxAudience is 1" in too_large.lines("deadLetter")[0]["message"]
    late = play(daily(), [{"at": "0s", "outage": "2d"}], customers=TWO[:1], runFor="2d")
    assert (late.actions, len(late.lines("deadLetter"))) == (["hello@2d"], 1)


@pytest.mark.parametrize(
    ("test", "problem"),
    [
        ({"events": []}, "no flow has a schedule"),
        ({"customers": [TWO[0], TWO[0]]}, "c1 is listed twice"),
        ({"customers": [{"customerId": "c1", "tags": ["VIP"]}]}, "needs `employees`"),
        ({"customers": [{"customerId": "c1", "aliases": {"phone": "13800000001"}}]}, "not one of the aliases"),
        ({"customers": [each | {"aliases": {"unionId": "u"}} for each in TWO]}, "belongs to the customer c1"),
    ],
)
def test_a_test_that_cannot_be_is_refused(test, problem):
    with pytest.raises(InvalidFile, match=problem):
        play(flow(tell("a")), **test)
