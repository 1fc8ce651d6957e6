import subprocess
import sys

import pytest

from activities.action import Call
from activities.plugins import plugin_actions
from genjin import PermanentError, RetryableError
from genjin.actions.catalog import contracts
from genjin.actions.plugins import plugins
from genjin.errors import InvalidInput
from genjin.events import Event

MODULE = """

from genjin import ActionCall, RetryableError, action

@action(repeatable=True)
async def grant_points(call: ActionCall, customer_id: str, points: int = 10) -> dict:
    if points > 100:
        raise RetryableError("busy", "later")
    return {"to": customer_id, "points": points, "key": call.key, "state": call.trigger["state"]}

@action
async def opaque() -> object:
    return object()

async def untyped(points): ...

def blocking(points: int): ...
"""
TRIGGER = Event(id="e", type="friend.added", time=0, data={"customerId": "c1", "state": "qr"})
CALL = Call(services=None, workspace="default", instance="default:f:c1", key="k1", trigger=TRIGGER)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def forget():
        plugins.cache_clear()
        contracts.cache_clear()
        sys.modules.pop("loyalty", None)

    def install(**entries):
        (tmp_path / "loyalty.py").write_text(MODULE)
        (info := tmp_path / "loyalty-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: loyalty\nVersion: 1\n")
        lines = "".join(f"{name} = loyalty:{function}\n" for name, function in entries.items())
        (info / "entry_points.txt").write_text(f"[genjin.actions]\n{lines}")
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    yield install
    forget()


async def perform(action, **given):
    return await action.perform(action.contract.read(given, TRIGGER.data), CALL)


async def test_an_installed_function_is_an_action(install):
    install(grantPoints="grant_points")
    [action] = plugin_actions()
    assert contracts()["grantPoints"] is action.contract
    assert action.repeatable(None, CALL)
    assert (await perform(action, points=5)).result == {"to": "c1", "points": 5, "key": "k1", "state": "qr"}
    with pytest.raises(RetryableError):
        await perform(action, points=500)
    with pytest.raises(PermanentError, match="points"):
        await perform(action, points="many")


async def test_an_action_is_not_repeated_unless_it_says_so_even_when_its_result_is_unusable(install):
    install(opaque="opaque")
    [action] = plugin_actions()
    assert not action.repeatable(None, CALL)
    with pytest.raises(PermanentError, match="opaque ran"):
        await perform(action)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"a": "untyped"}, "points has no type annotation"),
        ({"a": "blocking"}, "async def"),
        ({"a": "absent"}, r"a \(loyalty:absent\) cannot be loaded"),
        ({"requestUrl": "grant_points"}, "built in"),
    ],
)
def test_a_faulty_plugin_is_named(install, entries, cause):
    install(**entries)
    with pytest.raises(InvalidInput, match=cause):
        contracts()


def test_importing_genjin_loads_no_library():
    script = "import sys, genjin; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
