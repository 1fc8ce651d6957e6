"""The console's address, and who may use it."""

from pydantic import Field

from adapters.rights import Right
from adapters.section import Section
from adapters.wecom.settings import WebAddress
from genjin.durations import Duration

USUAL_PORT = 8081


class ConsoleSettings(Section):
    url: WebAddress | None = None
    """Where people's browsers reach the console. Sign-in links lead there, and WeCom sends people back there."""
    temporal_ui_url: WebAddress | None = None
    """Without it, instances have no link to their workflows."""
    session_lasts: Duration = "12h"


class ConsoleWorkspace(Section):
    """The part of `[workspaces.NAME]` that is about the console."""

    console_users: dict[str, frozenset[Right]] = Field(default_factory=dict)
    """The employees who may sign in with WeCom, by their WeCom ids, and the rights of each."""

    def rights_of(self, employee: str) -> frozenset[Right]:
        # WeCom's employee ids ignore case.
        listed = (rights for name, rights in self.console_users.items() if name.lower() == employee.lower())
        return frozenset().union(*listed)
