"""What a message to a customer may contain, and the upload of its files."""

from cli.sandbox.answers import require
from cli.sandbox.company import Company, new_id
from genjin.durations import DAY, SECOND
from genjin.jsondata import JsonObject

_MEDIA_LASTS = 3 * DAY
_MEGABYTES = {"image": 10, "voice": 2, "video": 10, "file": 20}
_REQUIRED_FIELDS = {
    "image": ("media_id",),
    "video": ("media_id",),
    "file": ("media_id",),
    "link": ("title", "url"),
    "miniprogram": ("title", "pic_media_id", "appid", "page"),
}


def text_of(body: JsonObject, most_bytes: int) -> str:
    text: str = body.get("text", {}).get("content", "")
    require(len(text.encode()) <= most_bytes, 45002)
    return text


def attachment_of(company: Company, given: JsonObject, *, if_expired: int = 40007) -> JsonObject:
    """The attachment as the customer sees it."""
    kind = given.get("msgtype", "")
    require(kind in _REQUIRED_FIELDS and all(given.get(kind, {}).get(name) for name in _REQUIRED_FIELDS[kind]), 41065)
    shown: JsonObject = {"kind": kind, **given[kind]}
    if media_id := shown.get("media_id") or shown.get("pic_media_id"):
        require(media := company.table("media").get(media_id, {}), 40007)
        require(company.now() - media["at"] < _MEDIA_LASTS, if_expired)
        shown |= {"name": media["name"], "size": media["size"]}
    if kind == "miniprogram":
        # WeCom accepts any path. It is WeChat that says "page not found" when the customer opens the card.
        shown["opens"] = shown["page"].partition("?")[0].endswith(".html")
    return shown


def message_of(company: Company, body: JsonObject) -> JsonObject:
    text, attachments = text_of(body, 4000), body.get("attachments", [])
    require(text or attachments, 40063)
    require(len(attachments) <= 9, 41064)
    return {"text": text, "attachments": [attachment_of(company, given) for given in attachments]}


def upload(company: Company, body: JsonObject) -> JsonObject:
    require(body.get("type") in _MEGABYTES, 40004)
    require(body.get("name") and body["size"] > 5, 44001)
    require(body["size"] <= _MEGABYTES[body["type"]] << 20, 45001)
    company.put("media", media_id := new_id("media"), {"name": body["name"], "size": body["size"], "at": company.now()})
    return {"type": body["type"], "media_id": media_id, "created_at": str(company.now() // SECOND)}


CALLS = {"media/upload": upload}
