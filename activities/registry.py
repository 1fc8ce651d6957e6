"""Every action by name: the files of `activities.actions`, and users' own."""

import functools
import importlib
import pkgutil
from typing import Any

import activities.actions
from activities.action import Action
from activities.plugins import plugin_actions
from genjin.errors import PermanentError


@functools.cache
def actions() -> dict[str, Action[Any]]:
    modules = pkgutil.iter_modules(activities.actions.__path__, "activities.actions.")
    built_in = [importlib.import_module(module.name).ACTION for module in modules]
    return {action.contract.name: action for action in (*plugin_actions(), *built_in)}


def action_named(name: str) -> Action[Any]:
    if action := actions().get(name):
        return action
    raise PermanentError("unknown_action", f"this worker has no action {name}: install the package that provides it")
