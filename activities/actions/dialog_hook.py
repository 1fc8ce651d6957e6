"""`dialogHook`: record a payload in the dialog of a token's object, and raise `dialog.hook` for flows."""

from datetime import UTC

from activities.action import Action, Call
from adapters.clock import now_ms
from adapters.crm import fields
from adapters.crm.chats import Chats
from adapters.crm.database import CrmDatabase
from adapters.crm.documents import ObjectToken
from adapters.mongo.inbox import Inbox
from genjin.actions.crm import DIALOG_HOOK, DialogHook
from genjin.errors import InvalidInput, PermanentError
from genjin.events import read_event
from genjin.machine.outcomes import Accepted
from genjin.times import parse_time


class DialogHookAction(Action[DialogHook]):
    contract = DIALOG_HOOK

    def repeatable(self, arguments: DialogHook, call: Call) -> bool:
        return True

    async def perform(self, arguments: DialogHook, call: Call) -> Accepted:
        crm = call.services.get(CrmDatabase)
        token = await _resolve(crm, arguments.token)
        # The token names the workspace, so a message need not name it. If it does, the two must agree.
        if arguments.ws_id not in (None, token.workspace):
            raise PermanentError("wrong_workspace", "wsId: the token belongs to another workspace")
        await crm.require_object(token.workspace, token.model, token.object_id, "token")
        result = {"model": token.model, "objectId": str(token.object_id)}
        raised = {"type": "dialog.hook", "data": result | {"payload": arguments.payload}}
        try:
            event = read_event(raised, source="queue", now=now_ms(), zone=UTC, default_id=call.key)
        except InvalidInput as error:
            raise PermanentError("bad_argument", f"payload: {error}") from None
        await call.services.get(Chats).record(
            token.workspace, token.model, token.object_id, arguments.payload, call.key
        )
        await call.services.get(Inbox).store(token.workspace, [event])
        return Accepted(result)


async def _resolve(crm: CrmDatabase, text: str) -> ObjectToken:
    tokens = crm.collection(crm.names.tokens)
    await crm.require_fit(tokens, fields.TOKENS)
    await crm.ensure_index(tokens, [(crm.schema.tokens["token"], 1)])
    found = await tokens.find_one(crm.schema.tokens.write(token=text))
    if found is None:
        raise PermanentError("unknown_token", "token: it is not known")
    token = crm.schema.read_token(found)
    if token.revoked:
        raise PermanentError("revoked_token", "token: it was revoked")
    try:
        expired = token.expires is not None and parse_time(token.expires, UTC) <= now_ms()
    except InvalidInput:
        raise PermanentError("expired_token", "token: its expiry cannot be read") from None
    if expired:
        raise PermanentError("expired_token", "token: it has expired")
    return token


ACTION = DialogHookAction()
