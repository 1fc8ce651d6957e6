"""Mass-send tasks: one per message, which the employee sends with a tap."""

import asyncio
import contextlib
from dataclasses import dataclass

from pymongo.errors import PyMongoError

from adapters.clock import now_ms
from adapters.wecom.api import Api
from adapters.wecom.errcodes import NeedsAdmin, error_of
from adapters.wecom.notes import Notes
from genjin.durations import DAY, MINUTE, SECOND
from genjin.errors import ActionError, PermanentError, RetryableError, UnknownOutcome
from genjin.jsondata import JsonObject

_CANCELLED, _DISPATCHING = "41093", "41063"
_TASK_SENT, _DELIVERED = 2, 1
_UNDELIVERED = {
    2: ("not_a_contact", "the employee sent the task, but the customer is no longer their contact"),
    3: ("mass_send_cap", "the employee sent the task, but the customer has had all the mass messages allowed"),
}
_CLOCK_SKEW_MS = MINUTE
_SEARCH_PAUSES = (0, 0.5, 1.5)


@dataclass(frozen=True, slots=True)
class Target:
    recipient: str
    is_group: bool
    sender: str | None

    @property
    def chat_type(self) -> str:
        return "group" if self.is_group else "single"

    def is_in(self, result: JsonObject) -> bool:
        return result.get("chat_id" if self.is_group else "external_userid") == self.recipient


async def create_task(api: Api, target: Target, message: JsonObject, owner: str) -> str:
    if not target.recipient:
        raise PermanentError("bad_argument", "a task with no recipient would go to all of the employee's customers")
    body = message | {
        "chat_type": target.chat_type,
        "chat_id_list" if target.is_group else "external_userid": [target.recipient],
        "allow_select": False,
    }
    if target.sender:
        body["sender"] = target.sender
    answer = await api.post("externalcontact/add_msg_template", body, repeatable=False, about=target.recipient)
    if answer.get("fail_list"):
        raise error_of(41048, about=target.recipient)
    if not answer.get("msgid"):
        raise UnknownOutcome("bad_answer", "WeCom accepted the task but gave no id for it")
    # The note only sharpens a later search; failing here would lose a task that exists.
    with contextlib.suppress(PyMongoError):
        await api.services.get(Notes).put(_owner_note(api, answer["msgid"]), owner, DAY)
    return str(answer["msgid"])


async def find_task(api: Api, target: Target, text: str, since: int, owner: str) -> str | None:
    """The task made by a call whose answer was lost. WeCom may be slow to list it, so this looks a few times."""
    for pause in _SEARCH_PAUSES:
        await asyncio.sleep(pause)
        with contextlib.suppress(RetryableError):
            if found := await _search(api, target, text, since, owner):
                return found
    return None


async def _search(api: Api, target: Target, text: str, since: int, owner: str) -> str | None:
    window = {
        "chat_type": target.chat_type,
        "start_time": (since - _CLOCK_SKEW_MS) // SECOND,
        "end_time": (min(now_ms(), since + 2 * MINUTE) + _CLOCK_SKEW_MS) // SECOND,
        "filter_type": 0,
        "limit": 100,
    }
    alike = [
        task
        async for task in api.listed("externalcontact/get_groupmsg_list_v2", window, "group_msg_list")
        if ((task.get("text") or {}).get("content") or "").strip() == text.strip()
    ]
    alike.sort(key=lambda task: abs(int(task.get("create_time", 0)) * SECOND - since))
    notes = api.services.get(Notes)
    owners = await notes.get_many(_owner_note(api, task["msgid"]) for task in alike)
    for task in alike:
        # The same words may have gone to another customer, or to this one from another step.
        note = _owner_note(api, task["msgid"])
        if owners.get(note, owner) != owner:
            continue
        with contextlib.suppress(ActionError):
            if await _addresses(api, task["msgid"], target) and await notes.put_first(note, owner, DAY):
                return str(task["msgid"])
    return None


async def _addresses(api: Api, msgid: str, target: Target) -> bool:
    for holder in await _holders(api, msgid):
        if target.sender and holder["userid"].lower() != target.sender.lower():
            continue
        results = await _results(api, msgid, holder["userid"])
        # A task for several people is someone's campaign, not one that genjin made.
        if len(results) == 1 and target.is_in(results[0]):
            return True
    return False


async def delivery(api: Api, msgid: str, target: Target) -> JsonObject | None:
    """Who sent the task and when; None while it waits. A permanent error if it was sent and did not arrive."""
    try:
        for holder in await _holders(api, msgid):
            if holder.get("status") != _TASK_SENT:
                continue
            for result in filter(target.is_in, await _results(api, msgid, holder["userid"])):
                if result.get("status") == _DELIVERED:
                    return {"employeeId": holder["userid"], "sentAt": int(result.get("send_time") or 0) * SECOND}
                if result.get("status") in _UNDELIVERED:
                    raise PermanentError(*_UNDELIVERED[result["status"]])
    except RetryableError as error:
        if error.code != _DISPATCHING:
            raise
    return None


async def watch(api: Api, msgid: str, target: Target) -> JsonObject | None:
    """As `delivery`, but a task that merely cannot be read still waits: once given up, nothing would cancel it."""
    try:
        return await delivery(api, msgid, target)
    except PermanentError as error:
        if error.code in (_CANCELLED, *(code for code, _ in _UNDELIVERED.values())):
            raise
        return None


async def cancel_task(api: Api, msgid: str, target: Target) -> JsonObject | None:
    """Stop the task, and give its delivery if the employee was quicker."""
    # Whether a cancelled task can still be read is not documented, so it is read before as well as after.
    with contextlib.suppress(ActionError):
        if sent := await delivery(api, msgid, target):
            return sent
    try:
        await api.post("externalcontact/cancel_groupmsg_send", {"msgid": msgid}, repeatable=True)
    except PermanentError as error:
        if error.code != _CANCELLED:
            if sent := await _last_look(api, msgid, target):
                return sent
            raise
    return await _last_look(api, msgid, target)


async def _last_look(api: Api, msgid: str, target: Target) -> JsonObject | None:
    try:
        return await delivery(api, msgid, target)
    except NeedsAdmin:
        raise
    except PermanentError:
        return None


async def _holders(api: Api, msgid: str) -> list[JsonObject]:
    return [item async for item in api.listed("externalcontact/get_groupmsg_task", {"msgid": msgid}, "task_list")]


async def _results(api: Api, msgid: str, employee: str) -> list[JsonObject]:
    body = {"msgid": msgid, "userid": employee}
    return [item async for item in api.listed("externalcontact/get_groupmsg_send_result", body, "send_list")]


def _owner_note(api: Api, msgid: str) -> str:
    return f"task:{api.app.corp_id}:{msgid}"
