"""The sandbox's rules for signing in, and for reading customers and employees. None of these needs a server."""

import html
import re
from itertools import chain

import httpx
import pytest

from cli.sandbox.company import AGENT_ID, CORP_ID
from tests.wecom.direct import direct

BACK = "http://127.0.0.1:9000/back?next=1"
COMMON = {"appid": CORP_ID, "agentid": AGENT_ID, "redirect_uri": BACK, "state": "s1"}
IN_WECOM = ("/connect/oauth2/authorize", COMMON | {"response_type": "code", "scope": "snsapi_base"})
IN_A_BROWSER = ("/wwlogin/sso/login", COMMON | {"login_type": "CorpApp"})


@pytest.fixture
async def wecom():
    async with direct() as wecom:
        yield wecom


async def sign_in(wecom, **more):
    path, query = IN_A_BROWSER
    return await wecom.http.get(path, params=query | more)


async def identify(wecom, redirect):
    answer = await wecom.call("auth/getuserinfo", code=httpx.URL(redirect.headers["location"]).params["code"])
    return answer["errcode"] or {name: answer[name] for name in answer.keys() - {"errcode", "errmsg"}}


@pytest.mark.parametrize(("path", "query"), [IN_WECOM, IN_A_BROWSER])
async def test_the_login_page_offers_an_employee_an_outsider_and_a_linked_member(wecom, path, query):
    wecom.sandbox.add_employee("<li>x")
    page = (await wecom.http.get(path, params=query)).text
    assert "&lt;li&gt;x" in page
    redirects = [await wecom.http.get(path + html.unescape(link)) for link in re.findall('href="(.*?)"', page)]
    assert all(re.fullmatch(re.escape(BACK) + r"&code=\w+&state=s1", one.headers["location"]) for one in redirects)
    employee, outsider, linked = [await identify(wecom, redirect) for redirect in redirects]
    assert (employee, list(outsider), linked) == ({"userid": "<li>x"}, ["openid"], {"userid": "wwlinked/admin"})


async def test_a_login_code_works_once_and_for_five_minutes(wecom):
    await wecom.sandbox.hide_employee("li")
    used, kept = [await sign_in(wecom, employee="li") for _ in range(2)]
    wecom.sandbox.advance(290)
    assert [await identify(wecom, used), await identify(wecom, used)] == [{"userid": "li"}, 40029]
    wecom.sandbox.advance(10)
    assert await identify(wecom, kept) == 40029


async def test_a_login_returns_only_to_the_trusted_domain(wecom):
    begun = await sign_in(wecom, employee="li")
    assert (await sign_in(wecom, employee="li", redirect_uri="http://127.0.0.1@example.com/")).status_code == 400
    wecom.sandbox.configure(trusted_domain="127.0.0.1:900")
    assert await identify(wecom, begun) == 50001
    assert "trusted domain" in (await sign_in(wecom, employee="li")).text
    assert (await sign_in(wecom, employee="li", redirect_uri="http://127.0.0.1:900/")).status_code == 302
    for wrong in ({"appid": "other"}, {"state": "a-b"}):
        assert (await sign_in(wecom, redirect_uri="http://127.0.0.1:900/", **wrong)).status_code == 400


async def test_an_employee_has_a_name_while_the_app_sees_them(wecom):
    wecom.sandbox.add_employee("li", name="李雷")
    assert (await wecom.call("user/get", userid="Li"))["name"] == "李雷"
    await wecom.sandbox.hide_employee("li")
    assert (await wecom.call("user/get", userid="li"))["errcode"] == 60111


async def test_customers_are_listed_in_pages_with_tag_ids_and_with_those_who_left(wecom):
    sandbox = wecom.sandbox
    tag, many = sandbox.add_tag("VIP"), [f"c{n}" for n in range(150)]
    sandbox.add_customers("li", many, tags=[tag])
    sandbox.add_customers("wang", many[:60])
    await sandbox.add_customer("wang", "named", state="fair", name="王芳", union_id="u1")
    await sandbox.add_customer("li", "half", half=True)
    await sandbox.remove_customer("li", "c1", by="customer")
    await sandbox.remove_customer("li", "c2", by="employee")
    pages = await wecom.pages("batch/get_by_user", "external_contact_list", userid_list=["li", "wang"], limit=100)
    assert [len(page) for page in pages] == [100, 100, 10]
    pairs = [(one["follow_info"]["userid"], one["external_contact"]["external_userid"]) for one in chain(*pages)]
    assert pairs == [("li", name) for name in many if name != "c2"] + [("wang", name) for name in (*many[:60], "named")]
    first, last = pages[0][0]["follow_info"], pages[-1][-1]
    assert (first["tag_id"], "tags" in first) == ([tag], False)
    assert (last["external_contact"]["name"], last["follow_info"]["state"]) == ("王芳", "fair")


async def test_a_departed_employees_customer_is_handed_on_with_no_removal_and_a_shared_one_is_marked(
    wecom, monkeypatch
):
    sandbox, changes = wecom.sandbox, []
    sandbox.add_customers("li", ["c1"])
    await sandbox.remove_employee("li")

    async def note(fields, times):
        changes.append((fields["ChangeType"], fields["UserID"], fields.get("WelcomeCode")))

    monkeypatch.setattr(sandbox, "event", note)
    await sandbox.transfer("li", "c1", "wang")
    await sandbox.share_customer("c1", to="zhao")
    assert changes == [("add_external_contact", "wang", None), ("add_external_contact", "zhao", None)]
    followers = (await wecom.contact("get", external_userid="c1"))["follow_user"]
    assert {one["userid"]: one["add_way"] for one in followers} == {"wang": 202, "zhao": 201}


async def test_a_first_reply_is_reported_only_for_a_link_that_the_app_made(wecom, monkeypatch):
    made = await wecom.contact("customer_acquisition/create_link", link_name="展会", range={"user_list": ["li"]})
    await wecom.sandbox.open_link(made["link"]["url"], "ours")
    await wecom.sandbox.add_customer("li", "theirs", link_id="made-in-the-console")
    reported = []

    async def note(fields):
        reported.append((fields["ExternalUserID"], fields["LinkId"]))

    monkeypatch.setattr(wecom.sandbox, "event", note)
    for customer in ("ours", "theirs"):
        await wecom.sandbox.first_reply("li", customer)
    assert reported == [("ours", made["link"]["link_id"])]
