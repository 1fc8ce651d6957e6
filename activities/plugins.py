"""Runs the actions that installed packages add."""

import copy
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from activities.action import Action, Call
from genjin import limits
from genjin.actions.custom import ActionCall
from genjin.actions.plugins import Plugin, plugins
from genjin.durations import MINUTE
from genjin.errors import PermanentError
from genjin.jsondata import require_plain, to_bytes
from genjin.machine.outcomes import Accepted

_LONGEST_ATTEMPT = 10 * MINUTE


class PluginAction(Action[BaseModel]):
    def __init__(self, plugin: Plugin) -> None:
        self.contract = plugin.contract
        self._plugin = plugin

    def repeatable(self, arguments: BaseModel, call: Call) -> bool:
        return self._plugin.repeatable

    def deadline(self, timeout: int) -> int:
        return min(timeout, _LONGEST_ATTEMPT)

    async def perform(self, arguments: BaseModel, call: Call) -> Accepted:
        context = ActionCall(
            workspace=call.workspace, instance=call.instance, key=call.key, trigger=copy.deepcopy(call.trigger.data)
        )
        returned = await self._plugin.function(
            **dict(arguments), **dict.fromkeys(self._plugin.call_parameters, context)
        )
        try:
            result = {} if returned is None else to_jsonable_python(returned)
            require_plain(result, "the result")
            limits.require_within(len(to_bytes(result)), limits.CONTEXT_BYTES, "the result")
        except ValueError as error:
            # Permanent, since the function did run and another call would do its work again.
            message = f"{self.contract.name} ran, but what it returned cannot be kept: {error}"
            raise PermanentError("bad_result", message) from None
        return Accepted(result)


def plugin_actions() -> list[Action[Any]]:
    return [PluginAction(plugin) for plugin in plugins().values()]
