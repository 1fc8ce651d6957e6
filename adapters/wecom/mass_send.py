"""WeCom's calls on mass-send tasks: a message to many customers or groups, which an employee sends with one tap."""

from collections.abc import Sequence
from dataclasses import dataclass

from adapters.wecom.api import Api
from genjin.durations import SECOND
from genjin.errors import PermanentError, UnknownOutcome
from genjin.jsondata import JsonObject

CANCELLED, DISPATCHING = "41093", "41063"
NOBODY_CAN_GET_IT = 41048

_TAPPED = 2
_UNSENT, _DELIVERED = 0, 1
_UNDELIVERED = {
    2: ("not_a_contact", "the employee sent the task, but the customer is no longer their contact"),
    3: ("mass_send_cap", "the employee sent the task, but the customer has had all the mass messages allowed"),
}


@dataclass(frozen=True, slots=True)
class Holder:
    """An employee who has the task. WeCom may give some recipients to another employee than the sender."""

    employee: str
    has_sent: bool


@dataclass(frozen=True, slots=True)
class Result:
    recipient: str
    sent_at: int | None
    """None unless it arrived."""
    error: tuple[str, str] | None
    """The code and the words, if it was sent and did not arrive."""


async def create(
    api: Api, message: JsonObject, recipients: Sequence[str], *, sender: str | None, to_groups: bool
) -> tuple[str, list[str]]:
    """WeCom's id of the new task, and the recipients that it left out."""
    if not recipients or not all(recipients):
        raise PermanentError("bad_argument", "a task with no recipient would go to all of the employee's customers")
    body = message | {
        "chat_type": _chat_type(to_groups),
        "chat_id_list" if to_groups else "external_userid": list(recipients),
        "allow_select": False,
    }
    about = recipients[0] if len(recipients) == 1 else f"{len(recipients)} recipients"
    path = "externalcontact/add_msg_template"
    answer = await api.post(path, body | ({"sender": sender} if sender else {}), repeatable=False, about=about)
    if not answer.get("msgid"):
        raise UnknownOutcome("bad_answer", "WeCom accepted the task but gave no id for it")
    return str(answer["msgid"]), [str(recipient) for recipient in answer.get("fail_list") or ()]


async def holders(api: Api, msgid: str) -> list[Holder]:
    listed = api.listed("externalcontact/get_groupmsg_task", {"msgid": msgid, "limit": 1000}, "task_list")
    return [Holder(each["userid"], each.get("status") == _TAPPED) async for each in listed]


async def results(api: Api, msgid: str, employee: str) -> list[Result]:
    """Groups are listed only once the task is sent."""
    body = {"msgid": msgid, "userid": employee, "limit": 1000}
    return [
        Result(
            # A result for a group may name one of its members too.
            recipient=each.get("chat_id") or each.get("external_userid") or "",
            sent_at=int(each.get("send_time") or 0) * SECOND if each.get("status") == _DELIVERED else None,
            error=_UNDELIVERED.get(each.get("status", _UNSENT)),
        )
        async for each in api.listed("externalcontact/get_groupmsg_send_result", body, "send_list")
    ]


async def with_text(api: Api, text: str, *, to_groups: bool, since: int, until: int) -> list[tuple[str, int]]:
    """The id and time of each task with this text that an app made in that period."""
    period = {"start_time": since // SECOND, "end_time": until // SECOND}
    body = period | {"chat_type": _chat_type(to_groups), "filter_type": 0, "limit": 100}
    return [
        (str(task["msgid"]), int(task.get("create_time", 0)) * SECOND)
        async for task in api.listed("externalcontact/get_groupmsg_list_v2", body, "group_msg_list")
        if ((task.get("text") or {}).get("content") or "").strip() == text.strip()
    ]


async def cancel(api: Api, msgid: str) -> None:
    """It stops the whole task, which can never be read again. One that is cancelled already is no error."""
    try:
        await api.post("externalcontact/cancel_groupmsg_send", {"msgid": msgid}, repeatable=True)
    except PermanentError as error:
        if error.code != CANCELLED:
            raise


async def remind(api: Api, msgid: str) -> None:
    await api.post("externalcontact/remind_groupmsg_send", {"msgid": msgid}, repeatable=False)


def _chat_type(to_groups: bool) -> str:
    return "group" if to_groups else "single"
