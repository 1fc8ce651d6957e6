"""WeChat Customer Service ("kf"): a chat of its own, in which the API may answer without a tap."""

from dataclasses import dataclass

from adapters.wecom.api import Api
from adapters.wecom.kf_unanswered import Conversation, UnansweredMessages
from genjin.durations import SECOND
from genjin.errors import PermanentError
from genjin.events import EVENT_TYPE, Event, key_text
from genjin.jsondata import JsonObject, digest

QUEUED, WITH_AGENT, ENDED = 2, 3, 4
"""States of a conversation. In those below them, the app may write to the customer."""

_SENT_BEFORE, _STALE_TOKEN = "95033", "95007"
_WRONG_STATE = ("95013", "95016")
_FROM_CUSTOMER = 3
# The inbox takes a larger batch for bulk work, which waits behind live events.
_PAGE = 150


@dataclass(frozen=True, slots=True)
class ConversationState:
    state: int
    agent: str | None = None

    @property
    def is_with_the_app(self) -> bool:
        return self.state < QUEUED


def account_for(given: str | None, trigger: Event) -> str:
    if not (account := given or key_text(trigger.data.get("openKfId"))):
        raise PermanentError("bad_argument", "openKfId is missing: give it, or use a trigger that carries it")
    return account


async def send_messages(api: Api, account: str, customer: str, message: JsonObject, key: str) -> list[str]:
    """The text and each attachment go as one message each, under ids that WeCom takes only once."""
    parts = [{"msgtype": "text", "text": message["text"]}] if "text" in message else []
    parts += message.get("attachments", ())
    ids = [digest(key, index) for index in range(len(parts))]
    async with api.services.get(UnansweredMessages).answering(Conversation(api.workspace, account, customer), key):
        for msgid, part in zip(ids, parts, strict=True):
            body = part | {"touser": customer, "open_kfid": account, "msgid": msgid}
            try:
                await api.post("kf/send_msg", body, repeatable=True, about=customer)
            except PermanentError as error:
                if error.code != _SENT_BEFORE:
                    raise
    return ids


async def read_state(api: Api, account: str, customer: str) -> ConversationState:
    body = {"open_kfid": account, "external_userid": customer}
    answer = await api.post("kf/service_state/get", body, repeatable=True, about=customer)
    return ConversationState(answer["service_state"], answer.get("servicer_userid") or None)


async def assign(api: Api, account: str, customer: str, agent: str | None = None) -> ConversationState:
    """Give the conversation to an agent, or to the queue. WeCom refuses a repeat, so read the state first."""
    wanted = ConversationState(WITH_AGENT if agent else QUEUED, agent)
    body = {"open_kfid": account, "external_userid": customer, "service_state": wanted.state}
    body |= {"servicer_userid": agent} if agent else {}
    await api.post("kf/service_state/trans", body, repeatable=True, about=agent or customer)
    return wanted


async def hand_over(api: Api, account: str, customer: str, agent: str | None, key: str) -> ConversationState:
    """Gives the state afterwards. A conversation that a person has, or that has ended, is left as it is."""
    async with api.services.get(UnansweredMessages).answering(Conversation(api.workspace, account, customer), key):
        now = await read_state(api, account, customer)
        if not (now.is_with_the_app or (agent and now.state == QUEUED)):
            return now
        try:
            return await assign(api, account, customer, agent)
        except PermanentError as error:
            # Someone may have taken or ended the conversation since it was read.
            if error.code not in _WRONG_STATE or (now := await read_state(api, account, customer)).is_with_the_app:
                raise
            return now


async def read_page(api: Api, account: str, cursor: str, token: str | None) -> tuple[list[Event], str, bool]:
    """Gives the events, the next cursor, and whether there is more. Even an empty page may not be the last."""
    body = {"open_kfid": account, "cursor": cursor, "token": token, "limit": _PAGE}
    try:
        page = await api.post(
            "kf/sync_msg", {name: value for name, value in body.items() if value}, repeatable=True, about=account
        )
    except PermanentError as error:
        if error.code != _STALE_TOKEN or not token:
            raise
        return await read_page(api, account, cursor, None)
    events = [event for message in page.get("msg_list") or [] if (event := _event_of(message, account))]
    return events, page.get("next_cursor") or cursor, bool(page.get("has_more"))


def _event_of(message: JsonObject, account: str) -> Event | None:
    if message.get("msgtype") == "event":
        data = {name: value for name, value in message.get("event", {}).items() if not name.endswith("_code")}
        kind, customer = f"wecom.{data.get('event_type')}", data.get("external_userid")
    elif message.get("origin") == _FROM_CUSTOMER:
        data = {"via": "kf"} | ({"text": message["text"].get("content")} if "text" in message else {})
        kind, customer = "customer.replied", message.get("external_userid")
    else:
        return None
    if not EVENT_TYPE.fullmatch(kind):
        return None
    data |= {"openKfId": account} | ({"customerId": customer} if customer else {})
    time = int(message["send_time"]) * SECOND
    return Event(id=digest("kf", account, message["msgid"]), type=kind, time=time, data=data, source="kf")
