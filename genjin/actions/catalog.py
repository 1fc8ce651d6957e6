"""Every action's contract by name: each `Contract` that a module of this package defines, and those of plug-ins."""

import functools
import importlib
import pkgutil
from typing import Any

import genjin.actions
from genjin.actions.contract import Contract
from genjin.actions.plugins import plugins
from genjin.errors import InvalidInput
from genjin.model import Model


@functools.cache
def contracts() -> dict[str, Contract[Any]]:
    modules = (
        importlib.import_module(found.name)
        for found in pkgutil.iter_modules(genjin.actions.__path__, "genjin.actions.")
        if found.name != __name__
    )
    own = {item.name: item for module in modules for item in vars(module).values() if isinstance(item, Contract)}
    if taken := sorted(own.keys() & plugins().keys()):
        raise InvalidInput(
            f"an installed package adds the action {taken[0]}, which is built in: rename its entry point"
        )
    return own | {name: plugin.contract for name, plugin in plugins().items()}


_NO_TRAITS = Contract(name="", arguments=Model)


def traits(action: str) -> Contract[Any]:
    """An action that this process lacks has no traits. It fails with a clear reason when it is performed."""
    return contracts().get(action, _NO_TRAITS)
