"""The two requests that WeCom makes: the URL check and a callback."""

from collections.abc import Mapping

from adapters.wecom.crypto import cipher_for
from adapters.wecom.events import events_of
from adapters.wecom.settings import WeComSettings
from adapters.wecom.xml_fields import read_fields
from genjin import limits
from genjin.errors import InvalidInput
from genjin.events import Event


def answer_url_check(app: WeComSettings, query: Mapping[str, str]) -> bytes:
    # Base64 has no spaces: one here is a `+` that a proxy left unescaped.
    return _verify_and_decrypt(app, query, query.get("echostr", "").replace(" ", "+"))


def read_callback(app: WeComSettings, query: Mapping[str, str], body: bytes) -> list[Event]:
    encrypted = read_fields(body).get("Encrypt")
    if not isinstance(encrypted, str):
        raise InvalidInput("the callback has no Encrypt element")
    plain = _verify_and_decrypt(app, query, encrypted.strip())
    limits.require_within(len(plain), limits.EVENT_BYTES, "the event")
    return events_of(read_fields(plain))


def _verify_and_decrypt(app: WeComSettings, query: Mapping[str, str], encrypted: str) -> bytes:
    try:
        signed = query["msg_signature"], query["timestamp"], query["nonce"]
    except KeyError as missing:
        raise InvalidInput(f"the callback's query has no {missing.args[0]}") from None
    for keys in filter(None, (app, app.address_book)):
        cipher = cipher_for(keys.token.get_secret_value(), keys.aes_key.get_secret_value(), app.corp_id)
        if cipher.has_signed(*signed, encrypted):
            return cipher.decrypt(encrypted)
    raise InvalidInput(
        "the callback's signature is wrong: token differs from the app's Token, "
        "or the callback is from the address-book tool and wecom.address_book does not have that tool's keys"
    )
