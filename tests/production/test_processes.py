"""Starting, readiness and stopping of `genjin worker` and `genjin bridge`."""

import asyncio
import os
import signal

import httpx
import pytest

from cli.main import run
from tests.engine.flows import go, ping, pinged, publish
from tests.production.planted import URL_PASSWORD, found_in
from tests.production.relay import SERVER_NAME, Relay
from tests.support.system import free_port, running
from tests.support.waiting import eventually

NEEDED = {"mongo_url": "mongodb://127.0.0.1:1", "amqp_url": "amqp://127.0.0.1:1", "secret_key": "k" * 32}
# HTTP/2 compresses headers. These two letters have one-byte codes, so the key can be found among the bits.
API_KEY = "XZZXZXXZZZXXZXZXXXZZ"
API_KEY_BITS = API_KEY.replace("X", "11111100").replace("Z", "11111101")


@pytest.mark.parametrize("process", ["worker", "bridge"])
@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [*((name, "", f"GENJIN_{name.upper()}") for name in NEEDED), ("secret_key", "short", "openssl rand")],
)
def test_a_process_refuses_to_start_without_its_settings(process, name, value, advice, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uvloop.run", lambda main: pytest.fail("it started"))
    for setting, given in (NEEDED | {name: value}).items():
        monkeypatch.setenv(f"GENJIN_{setting.upper()}", given)
    assert run([process]) == 1
    [message] = capsys.readouterr().err.splitlines()
    assert name in message
    assert advice in message


async def ready(system, url, **expected):
    async def reached():
        try:
            answer = await system.http.get(url)
        except httpx.TransportError:
            return None
        assert expected.items() <= answer.json().items(), answer.text
        return answer.status_code

    return await eventually(reached, timeout=60)


@pytest.fixture(scope="module")
async def relay(stack, tmp_path_factory):
    async with Relay(stack.temporal_address, tmp_path_factory.mktemp("relay")) as relay:
        yield relay


@pytest.fixture(scope="module")
async def secured(stack, hook, relay, tmp_path_factory):
    """Its processes know Temporal only by the standard variables, and reach it only through the relay."""
    settings = {"workspaces": {"default": {"connections": {"hook": {"base_url": hook.url}}}}}
    async with running(stack, tmp_path_factory.mktemp("tls"), workers=0, bridges=0, settings=settings) as system:
        del system.written["temporal_address"], system.written["temporal_namespace"]
        system.write_settings()
        system.env |= {
            "TEMPORAL_ADDRESS": relay.address,
            "TEMPORAL_NAMESPACE": system.name,
            "TEMPORAL_API_KEY": API_KEY,
            "TEMPORAL_TLS_SERVER_NAME": SERVER_NAME,
            "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(relay.certificate),
            "TEMPORAL_TLS_CLIENT_CERT_PATH": str(relay.certificate),
            "TEMPORAL_TLS_CLIENT_KEY_PATH": str(relay.key),
        }
        port = free_port()
        system.bridge_urls.append(f"http://127.0.0.1:{port}")
        system.bridges.append(system.process("bridge", "bridge", "--port", str(port)))
        system.workers.append(system.process("worker", "worker"))
        await system.start(*system.workers, *system.bridges)
        yield system


async def test_temporal_is_reached_with_mutual_tls_and_an_api_key(secured, relay, hook):
    await publish(secured, "secured", ping("call"))
    await secured.send_all([go("secured")])
    assert (await secured.ended("default:secured:c1"))["status"] == "completed"
    assert API_KEY_BITS in f"{int.from_bytes(relay.received):b}"
    assert API_KEY not in secured.logs()


async def test_sigterm_lets_a_call_in_flight_finish_and_it_is_not_made_again(secured, hook):
    stopping, [worker] = asyncio.Event(), secured.workers

    async def late(call):
        await stopping.wait()
        await asyncio.sleep(1.5)
        return 200

    hook.answer("/drained/c1/first", late)
    await publish(secured, "drained", ping("first"), ping("second"))
    await secured.send_all([go("drained")])
    await eventually(lambda: pinged(hook, "drained"))
    os.kill(worker.pid, signal.SIGTERM)
    stopping.set()
    await eventually(lambda: not worker.running, timeout=60)
    assert '"worker.stopped"' in worker.log_file.read_text().splitlines()[-1]
    assert "Traceback" not in secured.logs()

    await secured.start(worker)
    assert (await secured.ended("default:drained:c1"))["status"] == "completed"
    assert pinged(hook, "drained") == ["first", "second"]


async def test_without_temporal_a_bridge_is_not_ready_but_takes_events_and_metrics_show_the_backlog(secured, relay):
    secured.workers[0].kill()
    relay.cut()
    url = secured.bridge_url
    assert await ready(secured, f"{url}/readyz", ready=False, temporal=False, mongo=True) == 503
    assert await ready(secured, f"{url}/readyz?for=events", ready=True) == 200
    await secured.send_all([go("secured", "c2")])

    metrics = (await secured.http.get(f"{url}/metrics")).text
    assert 'genjin_inbox_waiting{lane="live"} 1.0' in metrics
    assert 'genjin_inbox_lag_seconds{lane="live"} 0.0\n' not in metrics
    assert 'genjin_instances{kind="flow",status="completed"}' in metrics
    assert "genjin_stuck_workflows" not in metrics

    relay.refusing = False
    assert await ready(secured, f"{url}/readyz", ready=True) == 200
    await secured.stop(*secured.bridges)
    assert '"bridge.stopped"' in secured.bridges[0].log_file.read_text().splitlines()[-1]


async def test_a_bridge_with_wrong_passwords_is_alive_and_not_ready_and_logs_neither(stack, tmp_path):
    login, port = f"//nobody:{URL_PASSWORD}@", free_port()
    async with running(stack, tmp_path, workers=0, bridges=0) as system:
        system.written["mongo_url"] = stack.mongo_url.replace("//", login)
        system.written["amqp_url"] = f"amqp:{login}{stack.amqp_url.partition('@')[2]}"
        system.write_settings()
        system.bridges.append(bridge := system.process("bridge", "bridge", "--port", str(port)))
        bridge.start()
        url = f"http://127.0.0.1:{port}"
        assert await ready(system, f"{url}/healthz", alive=True) == 200
        assert await ready(system, f"{url}/readyz", mongo=False, queue=False) == 503
        assert await ready(system, f"{url}/readyz?for=events", ready=False) == 503
        await eventually(lambda: "Authentication failed" in system.logs())
        assert not found_in(system.logs().encode(), [URL_PASSWORD])
