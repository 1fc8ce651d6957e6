import sys

import httpx

from cli.sandbox.company import CORP_ID, SECRET
from cli.stack.process import ChildProcess
from tests.support.system import free_port
from tests.support.waiting import eventually


async def test_the_sandbox_enforces_the_rules_over_http_and_outlives_a_kill(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "cli.sandbox", "--port", str(port), "--state", str(tmp_path / "state")]
    process = ChildProcess("sandbox", command, log_file=tmp_path / "log")

    async def answers():
        try:
            return (await http.get("/sandbox/settings")).json()["corp_id"] == CORP_ID
        except httpx.TransportError:
            return False

    async def control(name, **arguments):
        return (await http.post(f"/sandbox/{name}", json=arguments)).raise_for_status().json()

    async def call(path, **body):
        return (await http.post(f"/cgi-bin/externalcontact/{path}", params={"access_token": token}, json=body)).json()

    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        try:
            process.start()
            await eventually(answers)
            issued = await http.get("/cgi-bin/gettoken", params={"corpid": CORP_ID, "corpsecret": SECRET})
            token = issued.json()["access_token"]
            for name in ("c1", "c2"):
                await control("add_customer", employee="li", customer=name)
            assert (await call("add_msg_template", sender="li", text={"content": "字" * 1334}))["errcode"] == 45002
            assert (await call("add_msg_template", sender="li", text={"content": "all"}))["errcode"] == 0
            assert (await http.post("/sandbox/tap", json={"who": "li"})).status_code == 400

            process.kill()
            process.start()
            await eventually(answers)
            assert await control("received") == []
            assert await control("tap") == 1
            assert [message["to"] for message in await control("received")] == ["c1", "c2"]
            await control("advance", seconds=7201)
            assert (await call("cancel_groupmsg_send", msgid="m"))["errcode"] == 42001
            assert [made["errcode"] for made in await control("calls")] == [0, 45002, 0, 42001]
        finally:
            process.kill()
