"""`sendWelcome`: the one message that needs no tap, within 20 s of the add or of the consent to archiving."""

import secrets

from activities.action import Call, RefusedAtTheGate
from activities.wecom_action import WeComAction, api_of
from adapters.clock import now_ms
from adapters.wecom.api import WELCOME
from adapters.wecom.consent import PostponedWelcome, postpone
from adapters.wecom.events import WELCOME_CODE
from adapters.wecom.media import Uploads
from adapters.wecom.notes import Notes
from genjin.actions.wecom import SEND_WELCOME, SendWelcome
from genjin.durations import DAY, SECOND
from genjin.errors import ActionError
from genjin.machine.outcomes import Accepted

_CODE_LASTS_MS = 20 * SECOND
_EXPIRED, _WELCOMED, _NO_CONSENT = "41050", "41051", "41053"
_REASONS = {_EXPIRED: "tooLate", _WELCOMED: "alreadyWelcomed", _NO_CONSENT: "noConsent"}


class SendWelcomeAction(WeComAction[SendWelcome]):
    contract = SEND_WELCOME

    def repeatable(self, arguments: SendWelcome, call: Call) -> bool:
        return True

    async def get_ready(self, arguments: SendWelcome, call: Call) -> None:
        if WELCOME_CODE in call.trigger.private and not _too_late(call):
            await api_of(call).token()
            await call.services.get(Uploads).attachments(api_of(call), arguments.attachments)

    async def send(self, arguments: SendWelcome, call: Call) -> Accepted:
        if not (code := call.trigger.private.get(WELCOME_CODE)):
            return Accepted({"sent": False, "reason": "noCode"})
        # An attempt leaves a note, and removes it if it surely sent nothing. So a note from an earlier attempt means
        # that "already welcomed" may be about genjin's own welcome, whose answer was lost.
        notes, note, attempt = call.services.get(Notes), f"welcome:{call.key}", secrets.token_hex(8)
        maybe_sent = not await notes.put_first(note, attempt, DAY)
        api, refusal = api_of(call), _EXPIRED
        try:
            if not _too_late(call):
                async with call.services.get(Uploads).message(api, arguments.text, arguments.attachments) as message:
                    await api.post(WELCOME, message | {"welcome_code": code}, repeatable=True)
                return Accepted({"sent": True})
        except RefusedAtTheGate:
            await notes.drop(note, attempt)
            raise
        except ActionError as error:
            if error.code.lstrip("-").isdigit() or error.code in ("unreachable", "busy", "rate_limit"):
                await notes.drop(note, attempt)
            if (refusal := error.code) not in _REASONS:
                raise
        if refusal == _NO_CONSENT:
            # An earlier attempt, if there was one, was refused as well.
            given = arguments.model_dump(mode="json", by_alias=True, exclude_unset=True)
            await postpone(call.services, call.workspace, call.trigger, PostponedWelcome(call.key, given))
        elif maybe_sent:
            return Accepted({"sent": True} if refusal == _WELCOMED else {"sent": None, "reason": "unknown"})
        return Accepted({"sent": False, "reason": _REASONS[refusal]})


def _too_late(call: Call) -> bool:
    """Whether the welcome code has expired. Its age counts from when it was stored, since WeCom's clock may differ."""
    return now_ms() - call.trigger.stored > _CODE_LASTS_MS


ACTION = SendWelcomeAction()
