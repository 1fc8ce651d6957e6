"""WeChat Customer Service ("kf"): a chat of its own, in which the API may answer without a tap."""

from adapters.wecom.api import Api
from genjin.errors import PermanentError
from genjin.jsondata import JsonObject, digest

_SENT_BEFORE = "95033"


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


def _as_kf_takes_it(attachment: JsonObject) -> JsonObject:
    if not (program := attachment.get("miniprogram")):
        return attachment
    names = {"pic_media_id": "thumb_media_id", "page": "pagepath"}
    return attachment | {"miniprogram": {names.get(name, name): value for name, value in program.items()}}
