"""Secrets to plant, and the search for them."""

import base64
import secrets

from pymongo import MongoClient

SETTINGS_SECRET = "planted0in0the0settings"
MESSAGE_SECRET = "planted0in0a0message"
REPLY_SECRET = "planted0in0a0reply"
URL_PASSWORD = "planted0in0an0address"


def mongo_url_with_password(stack):
    database = f"t{secrets.token_hex(4)}"
    with MongoClient(stack.mongo_url) as client:
        client[database].command("createUser", "genjin", pwd=URL_PASSWORD, roles=["readWrite"])
    return f"{stack.mongo_url.replace('//', f'//genjin:{URL_PASSWORD}@')}/{database}"


def found_in(haystack, planted):
    """Those of `planted` that are there, plain or inside base64."""
    return {secret for secret in planted if any(form in haystack for form in _forms(secret.encode()))}


def _forms(secret):
    yield secret
    # Base64 works in threes, so what a secret becomes depends on where in the longer text it starts.
    for skipped in range(3):
        whole = secret[skipped : skipped + (len(secret) - skipped) // 3 * 3]
        yield from (base64.b64encode(whole), base64.urlsafe_b64encode(whole))
