"""Actions that installed packages add through the entry point group `genjin.actions`."""

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import create_model

from genjin.actions.contract import Contract
from genjin.actions.custom import CUSTOMER_MESSAGE_MARK, REPEATABLE_MARK, ActionCall
from genjin.errors import InvalidInput
from genjin.model import Model

GROUP = "genjin.actions"


@dataclass(frozen=True, kw_only=True)
class Plugin:
    contract: Contract[Any]
    function: Callable[..., Awaitable[Any]]
    repeatable: bool
    call_parameters: tuple[str, ...]
    """Those that take the `ActionCall`."""


@functools.cache
def plugins() -> dict[str, Plugin]:
    """By the entry point's name, which is the action's name in a flow."""
    from importlib.metadata import entry_points  # Slow to import.

    found: dict[str, Plugin] = {}
    for entry in entry_points(group=GROUP):
        if entry.name in found:
            raise InvalidInput(f"two installed packages add the action {entry.name}: rename or uninstall one")
        try:
            found[entry.name] = plugin_of(entry.name, entry.load())
        except Exception as error:
            cause = str(error) if isinstance(error, InvalidInput) else f"{type(error).__name__}: {error}"
            raise InvalidInput(f"the action {entry.name} ({entry.value}) cannot be loaded: {cause}") from error
    return found


def plugin_of(name: str, function: Any) -> Plugin:
    """The function's parameters are the action's `with`, in camelCase."""
    if not inspect.iscoroutinefunction(function):
        raise InvalidInput("an action is a function defined with `async def`")
    hints = typing.get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidInput(f"its parameter {parameter.name} cannot be given by name: list each argument")
        if parameter.name not in hints:
            raise InvalidInput(f"its parameter {parameter.name} has no type annotation")
        if hints[parameter.name] is not ActionCall:
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[parameter.name] = (hints[parameter.name], default)
    arguments = create_model(name, __base__=Model, __doc__=inspect.getdoc(function), **fields)
    # Now, so that a type which cannot be read from JSON is reported with the action's name.
    arguments.model_rebuild()
    return Plugin(
        contract=Contract(
            name=name, arguments=arguments, customer_message=getattr(function, CUSTOMER_MESSAGE_MARK, False)
        ),
        function=function,
        repeatable=getattr(function, REPEATABLE_MARK, False),
        call_parameters=tuple(key for key in inspect.signature(function).parameters if key not in fields),
    )
