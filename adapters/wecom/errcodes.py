"""What each of WeCom's error codes means for the next attempt, and for the operator."""

import re

from genjin.durations import MINUTE
from genjin.errors import ActionError, PermanentError, RetryableError

STALE_TOKEN = {40001, 40014, 42001}
UNKNOWN_EMPLOYEE = {"40003", "60111"}
"""As an error's `code`. WeCom gives these for a wrong id, for one who has left, and outside the visible range."""

_NO_EMPLOYEE = "no such employee: the id is wrong, they have left, or they are outside the app's visible range"
_OLD_MEDIA = "the media id is wrong or over three days old: give the attachment as a url or path instead"
_UNLINKED_PROGRAM = "the mini program is not linked to the company: check its appid, and link it in the admin console"

RETRYABLE = {
    -1: "WeCom is busy",
    6000: "someone else is editing the same record",
    40001: "WeCom refused a new access token as well",
    40014: "WeCom refused a new access token as well",
    41063: "the mass-send task is still being dispatched",
    41096: "another app is sending this customer a welcome",
    42001: "WeCom refused a new access token as well",
    45009: "the company is over WeCom's rate limit: if other apps share it, lower calls_per_minute",
    45033: "too many calls are running at once",
    45035: "another call is changing the same record",
    45036: "WeCom has seen unusual traffic, and asks for calls to slow down",
}

PERMANENT = {
    40003: _NO_EMPLOYEE,
    40007: _OLD_MEDIA,
    40008: "WeCom does not take this kind of message here",
    40035: "WeCom refused a parameter: check the step's `with`",
    40058: "WeCom refused a parameter as wrong or too long: check the step's `with`",
    40063: "a parameter is empty: check the step's `with`",
    40068: "no such tag: it may have been deleted from the tag library",
    40096: "no such customer: the id is wrong or from elsewhere, or their employee is outside the app's visible range",
    40097: "the employee has not left the company",
    40099: "the employee who would take over has as many contacts as WeCom allows",
    40100: "this customer is already being transferred",
    40128: "this customer has been transferred twice in 90 days, which is WeCom's limit",
    40129: "this customer is already being transferred",
    40130: "the customer cannot be transferred to the employee who has them",
    40131: "the employee who would hand over does not have this customer",
    40145: _OLD_MEDIA,
    40201: "WeCom's spam filter stopped the content: reword it",
    40205: "the employee has not signed in to WeCom through WeChat for over a year",
    41001: "the access token did not reach WeCom: check that a proxy at base_url keeps the query",
    41041: "the contact code has more employees than WeCom allows",
    41045: "the company has as many contact codes as WeCom allows",
    41047: "no such mass-send task",
    41048: "nobody to send to: the customer is not this employee's contact, or has had all the mass messages allowed",
    41050: "the welcome code is wrong or over 20 s old",
    41051: "the customer has been welcomed, or the chat has begun",
    41053: "the customer has not agreed to chat archiving, so no welcome can be sent",
    41054: "the employee has never signed in to WeCom, or has not passed its real-name check",
    41064: "the message has more attachments than WeCom allows",
    41065: "WeCom refused an attachment: check its kind and fields",
    41093: "the mass-send task was cancelled",
    41094: "the employee has been reminded of this task three times in 24 hours",
    41095: "the company has as many acquisition links as WeCom allows",
    42014: "the card's task id is wrong or was used before",
    44001: "the file is empty",
    44004: "the text is empty",
    45001: "the file is over WeCom's size limit",
    45002: "the text is over WeCom's length limit",
    49008: "the group has been dismissed",
    60111: _NO_EMPLOYEE,
    81011: "the tag is in a rule group that another app or an admin made, so this app may not use it",
    81013: "no recipient is valid: check the ids, and that the app's visible range includes them",
    84061: "the customer is not this employee's contact: removed, or not yet accepted",
    86003: "no such chat",
    86008: "the chat was created by another app",
    90206: _UNLINKED_PROGRAM,
    90207: "the mini program's appid is wrong",
    90208: _UNLINKED_PROGRAM,
    93000: "the robot's key is wrong, or the robot was removed from its group",
    93001: "the group does not allow messages from a robot",
    93004: "the robot is disabled",
    95000: "no such customer-service account: check openKfId",
    95001: "five messages have been sent since the customer last wrote to customer service",
    95002: "the customer last wrote to customer service over 48 hours ago",
    95004: "no such customer-service account: check openKfId",
    95007: "the customer-service token has expired",
    95013: "the customer-service conversation has ended",
    95014: "the employee is not an agent of this customer-service account, or has never signed in to WeCom",
    95016: "the customer-service conversation cannot go from its present state to that one",
    95018: "the app may not write: the conversation is with a human agent, queued, ended, or over 48 hours old",
    95019: "the agent is not taking conversations at the moment",
    95031: "the customer last wrote to customer service over 48 hours ago",
    95033: "this customer-service message was sent before",
}

_GRANT = "add the app to the callable apps of Customer Contact (or Customer Service) in the admin console"
_VISIBLE = "the employee is outside the app's visible range: add them on the app's page"

NEEDS_ADMIN = {
    40013: "corp_id is wrong: copy it from My Company in the admin console",
    40056: "agent_id is wrong: copy it from the app's page",
    40091: "secret is wrong or was reset: copy it from the app's page",
    40098: "the employee has not passed WeCom's real-name check",
    43012: "the app has no callback address: set one under Receive Messages on its page",
    45031: "WeCom no longer trusts the secret: reset it on the app's page, and put the new one in the settings",
    48001: f"the app may not use this API: {_GRANT}",
    48002: f"the app may not use this API: {_GRANT}",
    48006: "WeCom withdrew this permission for disuse: grant it again in the admin console",
    48007: "the app may not manage this customer-service account: hand the account to the app in the admin console",
    50002: _VISIBLE,
    50003: "the app is disabled: enable it on its page",
    60011: _VISIBLE,
    60020: "add this server's IP to the app's trusted list",
    60021: _VISIBLE,
    60030: "an agent of the customer-service account is outside the app's visible range: add them on the app's page",
    60031: "the app is barred from calling the API: its page in the admin console says why",
    84074: "the employee may not use Customer Contact: enable it for them in the admin console",
    95003: "an unverified company may serve only a few customers through customer service: verify the company",
    301002: "agent_id and secret belong to different apps: copy both from one app's page",
    610023: "the company's paid customer quota is used up: extend it in the admin console",
    610024: "WeCom has suspended customer management: submit the company's licence documents in the admin console",
    701008: "the employee has no API licence seat: assign one",
}


class NeedsAdmin(PermanentError):
    """The app is set up wrongly. It says nothing about the message or task that the call was about."""


def error_of(code: int, *, hint: object = None, about: str | None = None) -> ActionError:
    """`hint` is WeCom's errmsg. It may quote the request, so only the caller's IP address is taken from it."""
    reason = RETRYABLE.get(code) or PERMANENT.get(code) or NEEDS_ADMIN.get(code)
    reason = reason or "WeCom refused the call: look the code up in its list of global error codes"
    if code == 60020 and (seen := re.search(r"from ip: ?([0-9a-fA-F.:]{7,45})", str(hint))):
        reason += f" (WeCom sees {seen[1]})"
    message = f"{reason} [WeCom {code}{f', {about}' if about else ''}]"
    if code in RETRYABLE:
        return RetryableError(str(code), message, retry_after_ms=MINUTE if code == 45009 else None)
    return (NeedsAdmin if code in NEEDS_ADMIN else PermanentError)(str(code), message)


def token_error_of(code: int, hint: object) -> ActionError:
    """WeCom bans an address for an hour after repeated wrong secrets, so a refusal is remembered for a while."""
    if code == 40001:
        message = "secret is wrong or was reset, or the app is disabled: check both on the app's page [WeCom 40001]"
        return NeedsAdmin("40001", message, retry_after_ms=15 * MINUTE)
    error = error_of(code, hint=hint)
    if isinstance(error, PermanentError):
        error.retry_after_ms = 15 * MINUTE if code in (40013, 40091) else MINUTE
    return error
