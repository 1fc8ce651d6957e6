"""Every action's contract by name: each `Contract` that a module of this package defines."""

import functools
import importlib
import pkgutil
from typing import Any

import genjin.actions
from genjin.actions.contract import Contract


@functools.cache
def contracts() -> dict[str, Contract[Any]]:
    modules = (
        importlib.import_module(found.name)
        for found in pkgutil.iter_modules(genjin.actions.__path__, "genjin.actions.")
    )
    return {item.name: item for module in modules for item in vars(module).values() if isinstance(item, Contract)}
