import asyncio
import time

from adapters.wecom.crypto import cipher_for
from cli.sandbox.callbacks import sealed
from cli.sandbox.company import AES_KEY, CORP_ID, TOKEN
from tests.support.waiting import eventually
from tests.wecom.play import act


def added(customer, **more):
    change = {"Event": "change_external_contact", "ChangeType": "add_external_contact", "CreateTime": int(time.time())}
    return change | {"UserID": "li", "ExternalUserID": customer} | more


async def test_the_url_check_is_answered_with_the_bare_plaintext(system):
    cipher = cipher_for(TOKEN, AES_KEY, CORP_ID)
    echo = cipher.encrypt(b"2321")
    query = {"msg_signature": cipher.sign("1", "n", echo), "timestamp": "1", "nonce": "n", "echostr": echo}
    answer = await system.http.get(f"{system.bridge_url}/wecom/default", params=query)
    assert (answer.status_code, answer.content) == (200, b"2321")


async def test_a_bad_callback_is_refused_with_its_cause_and_stores_nothing(system, play):
    query, body = sealed(CORP_ID, added("forged"))
    for workspace, params, content, status, cause in [
        ("default", query | {"msg_signature": "0" * 40}, body, 400, "signature"),
        ("default", query | {"nonce": "签"}, body, 400, "signature"),
        ("default", {}, body, 400, "msg_signature"),
        ("default", *sealed("wwother", added("forged")), 400, "another corp_id"),
        ("default", *sealed(CORP_ID, added("forged", CreateTime="soon")), 400, "CreateTime"),
        ("default", *sealed(CORP_ID, added("forged", State="x" * 300_000)), 413, "256 KiB"),
        ("default", query, body[:-3], 400, "XML"),
        ("default", query, b"", 400, "XML"),
        ("default", query, b"<xml><A>1</A></xml>", 400, "Encrypt"),
        ("default", query, b'<!DOCTYPE x [<!ENTITY a "b">]>' + body, 400, "DOCTYPE"),
        ("default", query, b"<a>" * 1000, 413, "levels"),
        ("unlisted", query, body, 404, "workspace"),
    ]:
        answer = await system.http.post(f"{system.bridge_url}/wecom/{workspace}", params=params, content=content)
        assert answer.status_code == status and cause in answer.text, (cause, answer.text)
    assert await play.events(customer="forged") == []


async def test_two_customers_in_one_second_both_start_and_a_redelivery_starts_nothing(play, sandbox):
    await play.publish(act("getCustomer"))
    await asyncio.gather(*(sandbox.add_customer("li", name, times=0) for name in ("scan1", "scan2")))
    first = added("scan1", State=play.flow)
    await asyncio.gather(sandbox.event(first, times=3), sandbox.event(first | {"ExternalUserID": "scan2"}, times=3))
    for name in ("scan1", "scan2"):
        assert (await play.result(name))["name"] == f"客户 {name}"
        assert len(await play.events(customer=name)) == 1


async def test_each_kind_of_callback_reaches_a_waiting_flow(play, sandbox):
    ids = {"UserID": "zhou", "ExternalUserID": "heard"}
    expected = [
        "customer.replied",
        "customer.updated",
        "customer.transferFailed",
        "group.joined",
        "group.left",
        "customer.consented",
        "wecom.change_external_contact",
        "customer.transferred",
    ]
    waits = [
        {"id": f"w{n}", "waitFor": [{"on": on}], "timeout": "1d", "since": "start"} for n, on in enumerate(expected)
    ]
    await play.publish(*waits)
    await play.add("heard", employee="zhou")
    await sandbox.first_reply("zhou", "heard")
    await sandbox.event({"Event": "change_external_contact", "ChangeType": "edit_external_contact", **ids})
    await sandbox.transfer("zhou", "heard", "wu", refused=True)
    await sandbox.change_group("g-heard", join=["other", "heard"], leave=["heard"])
    await sandbox.consent("zhou", "heard")
    await sandbox.event({"Event": "change_external_contact", "ChangeType": "something_new", **ids})
    await sandbox.transfer("zhou", "heard", "wu")
    assert (await play.ended("heard"))["status"] == "completed"


async def test_events_about_no_customer_start_flows(system, sandbox):
    form = {"SpNo": "n1", "SpStatus": 2, "StatuChangeEvent": 2}
    cases = {
        "employee.left": ("employeeId", "qian", sandbox.remove_employee("qian")),
        "group.dismissed": ("groupId", "g-gone", sandbox.dismiss_group("g-gone")),
        "approval.changed": ("approvalId", "n1", sandbox.event({"Event": "sys_approval_change", "ApprovalInfo": form})),
    }
    flow = "trigger: {on: %s, instanceKey: [%s], reenter: never}\nvoid: never\nsteps: [{id: a, set: {seen: true}}]"
    await system.publish({f"{kind}.yaml": flow % (kind, key) for kind, (key, _, _) in cases.items()})
    await asyncio.gather(*(happening for _, _, happening in cases.values()))
    for kind, (_, value, _) in cases.items():
        assert (await system.ended(f"default:{kind}:{value}"))["ctx"]["seen"]


async def test_a_departure_is_known_from_the_app_even_if_the_address_book_tools_keys_are_missing(play, sandbox):
    sandbox.configure(address_book=True)
    await sandbox.remove_employee("two-ways")
    answers = [(one["fields"]["Event"], one["status"]) for one in sandbox.callbacks()[-2:]]
    assert answers == [("unsubscribe", 200), ("change_contact", 400)]
    assert [event.data for event in await play.events(type="employee.left")].count({"employeeId": "two-ways"}) == 1


async def test_an_add_caused_by_a_transfer_is_marked_in_either_order(play, sandbox):
    async def marked(customer):
        await eventually(lambda: is_routed(customer))
        return [event.data["transferred"] for event in await play.events(customer=customer, type="friend.added")]

    async def is_routed(customer):
        return not await play.events(customer=customer, queue={"$exists": True})

    await sandbox.add_customer("zhao", "moved", welcome_code=False)
    await sandbox.transfer("zhao", "moved", "sun")
    assert await marked("moved") == [False, True]

    sandbox.inject("externalcontact/get", errcode=-1, times=-1)
    await sandbox.event(added("moved2", UserID="zhao", ChangeType="del_external_contact", Source="DELETE_BY_TRANSFER"))
    assert [await sandbox.event(added(name)) for name in ("moved2", "unknowable")] == [200, 200]
    assert await marked("moved2") == [True]
    # WeCom does not answer, so the add waits. It is not taken for a new customer.
    await eventually(lambda: len(sandbox.calls("externalcontact/get", containing="unknowable")) > 1)
    assert not await is_routed("unknowable")
    sandbox.clear_faults()
    assert await marked("unknowable") == [False]

    await sandbox.add_customer("zhao", "shared", welcome_code=False)
    await sandbox.share_customer("shared", "sun")
    assert await marked("shared") == [False, True]
