"""What each of WeCom's error codes means for the next attempt, and for the operator."""

import re

from genjin.durations import MINUTE
from genjin.errors import ActionError, PermanentError, RetryableError

STALE_TOKEN = {40001, 40014, 42001}

PASSING = {
    -1: "WeCom is busy",
    6000: "someone else is editing the same record",
    40001: "WeCom refused a new access token as well",
    40014: "WeCom refused a new access token as well",
    41063: "the mass-send task is still being dispatched",
    41096: "another app is sending this customer a welcome",
    42001: "WeCom refused a new access token as well",
    45009: "the company is over WeCom's rate limit: if other apps share it, lower calls_per_minute",
    45033: "too many calls are running at once",
}

FINAL = {
    40003: "no such employee: check the id against the address book",
    40007: "the media id is wrong or over three days old: give the attachment as a url or path instead",
    40008: "WeCom does not take this kind of message here",
    40035: "WeCom refused a parameter: check the step's `with`",
    40058: "WeCom refused a parameter as wrong or too long: check the step's `with`",
    40063: "a parameter is empty: check the step's `with`",
    40068: "no such tag: it may have been deleted from the tag library",
    40096: "no such customer: check the id, which differs between companies and in the gateway",
    40099: "the employee who would take over has as many contacts as WeCom allows",
    40100: "this customer is already being transferred",
    40128: "this customer has been transferred twice in 90 days, which is WeCom's limit",
    40129: "this customer is already being transferred",
    40130: "the customer cannot be transferred to the employee who has them",
    40131: "the employee who would hand over does not have this customer",
    41001: "the access token did not reach WeCom: check that a proxy at base_url keeps the query",
    41047: "no such mass-send task",
    41048: "nobody to send to: the customer is not this employee's contact, or has had all the mass messages allowed",
    41050: "the welcome code is wrong or over 20 s old",
    41051: "the customer has been welcomed, or the chat has begun",
    41053: "the customer has not agreed to chat archiving, so no welcome can be sent",
    41064: "WeCom refused an attachment: check its kind and fields",
    41065: "WeCom refused the attachments: check their kinds and number",
    41093: "the mass-send task was cancelled",
    41094: "the employee has been reminded of this task three times today",
    42014: "the card's task id is wrong or was used before",
    44001: "the file is empty",
    44004: "the text is empty",
    45001: "the file is over WeCom's size limit",
    45002: "the text is over WeCom's length limit",
    49008: "the group has been dismissed",
    60111: "no such employee: check the id against the address book",
    81013: "no recipient is valid: check the ids, and that the app's visible range includes them",
    84061: "the customer is not this employee's contact: removed, or not yet accepted",
    86003: "no such chat",
    86008: "the chat was created by another app",
    93000: "the robot's key is wrong, or the robot was removed from its group",
    93004: "the robot is disabled",
    95000: "no such customer-service account: check openKfId",
    95001: "five messages have been sent since the customer last wrote to customer service",
    95002: "the customer last wrote to customer service over 48 hours ago",
    95004: "no such customer-service account: check openKfId",
    95007: "the customer-service token has expired",
    95013: "the customer-service conversation has ended",
    95018: "a human agent has the customer-service conversation, or it is queued or ended, so the API may not write",
    95031: "the customer last wrote to customer service over 48 hours ago",
    95033: "this customer-service message was sent before",
}

_GRANT = "add the app to the callable apps of Customer Contact (or Customer Service) in the admin console"
_VISIBLE = "the employee is outside the app's visible range: add them on the app's page"

UNTIL_AN_ADMIN_ACTS = {
    40013: "corp_id is wrong: copy it from My Company in the admin console",
    40056: "agent_id is wrong: copy it from the app's page",
    40091: "secret is wrong or was reset: copy it from the app's page",
    40098: "the employee has not passed WeCom's real-name check",
    48001: f"the app may not use this API: {_GRANT}",
    48002: f"the app may not use this API: {_GRANT}",
    48006: "WeCom withdrew this permission for disuse: grant it again in the admin console",
    48007: "the app may not manage this customer-service account: hand the account to the app in the admin console",
    50002: _VISIBLE,
    50003: "the app is disabled: enable it on its page",
    60011: _VISIBLE,
    60020: "add this server's IP to the app's trusted list",
    60021: _VISIBLE,
    84074: "the employee may not use Customer Contact: enable it for them in the admin console",
    301002: "agent_id and secret belong to different apps: copy both from one app's page",
    610023: "the company's paid customer quota is used up: extend it in the admin console",
    701008: "the employee has no API licence seat: assign one",
}


class NeedsAdmin(PermanentError):
    """The app is set up wrongly. It says nothing about the message or task that the call was about."""


def error_of(code: int, *, hint: object = None, about: str | None = None) -> ActionError:
    """`hint` is WeCom's errmsg. It can repeat the request, so only an address is ever taken from it."""
    reason = PASSING.get(code) or FINAL.get(code) or UNTIL_AN_ADMIN_ACTS.get(code)
    reason = reason or "WeCom refused the call: look the code up in its list of global error codes"
    if code == 60020 and (seen := re.search(r"from ip: ?([0-9a-fA-F.:]{7,45})", str(hint))):
        reason += f" (WeCom sees {seen[1]})"
    message = f"{reason} [WeCom {code}{f', {about}' if about else ''}]"
    if code in PASSING:
        return RetryableError(str(code), message, retry_after_ms=MINUTE if code == 45009 else None)
    return (NeedsAdmin if code in UNTIL_AN_ADMIN_ACTS else PermanentError)(str(code), message)


def token_error_of(code: int, hint: object) -> ActionError:
    """WeCom bans an address for an hour after repeated wrong secrets, so a refusal stands for a while."""
    if code == 40001:
        return NeedsAdmin("40001", f"{UNTIL_AN_ADMIN_ACTS[40091]} [WeCom 40001]", retry_after_ms=15 * MINUTE)
    error = error_of(code, hint=hint)
    if isinstance(error, PermanentError):
        error.retry_after_ms = 15 * MINUTE if code in (40013, 40091) else MINUTE
    return error
