"""WeChat Customer Service ("kf"): a chat of its own, in which the API may answer without a tap."""

from adapters.wecom.api import Api
from genjin.durations import SECOND
from genjin.errors import PermanentError
from genjin.events import EVENT_TYPE, Event
from genjin.jsondata import JsonObject, digest

_SENT_BEFORE, _STALE_TOKEN = "95033", "95007"
_FROM_CUSTOMER = 3
# The inbox takes a larger batch for bulk work, which waits behind live events.
_PAGE = 150


async def send_messages(api: Api, account: str, customer: str, message: JsonObject, key: str) -> list[str]:
    """The text and each attachment go as one message each, under ids that WeCom takes only once."""
    parts = [{"msgtype": "text", "text": message["text"]}] if "text" in message else []
    parts += map(_as_kf_takes_it, message.get("attachments", ()))
    ids = [digest(key, index) for index in range(len(parts))]
    for msgid, part in zip(ids, parts, strict=True):
        body = part | {"touser": customer, "open_kfid": account, "msgid": msgid}
        try:
            await api.post("kf/send_msg", body, repeatable=True, about=customer)
        except PermanentError as error:
            if error.code != _SENT_BEFORE:
                raise
    return ids


async def read_page(api: Api, account: str, cursor: str, token: str | None) -> tuple[list[Event], str, bool]:
    """The events, the next cursor, and whether there is more. A page may be empty while there is."""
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


def _as_kf_takes_it(attachment: JsonObject) -> JsonObject:
    if not (program := attachment.get("miniprogram")):
        return attachment
    names = {"pic_media_id": "thumb_media_id", "page": "pagepath"}
    return attachment | {"miniprogram": {names.get(name, name): value for name, value in program.items()}}
