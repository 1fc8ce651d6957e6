"""What a workspace's WeCom settings can and cannot do."""

from collections.abc import Iterable

from adapters.settings import WorkspaceSettings
from adapters.wecom.gateway_events import BUILT_IN

_FROM_THE_APP = {
    "friend.added",
    "friend.removed",
    "customer.transferred",
    "customer.transferFailed",
    "customer.updated",
    "group.joined",
    "group.left",
    "group.dismissed",
    "employee.left",
    "card.clicked",
    "approval.changed",
}
_REPLIED = "customer.replied"
_NO_REPLIES = (
    "WeCom does not report ordinary chat: set acquisition_links or kf_accounts, add a gateway, or send it yourself"
)


def unraised_warnings(settings: WorkspaceSettings, listened: Iterable[str]) -> list[str]:
    """One line for each of genjin's own event types that no configured source raises. Any other may be the user's."""
    app, gateway = settings.wecom, settings.gateway
    raised = {*BUILT_IN, *gateway.events.values()} if gateway else set()
    warnings = []
    for kind in sorted(set(listened) - raised):
        if kind == _REPLIED and not (app and (app.acquisition_links or app.kf_accounts)):
            warnings.append(f"no configured source raises {kind}. {_NO_REPLIES}")
        elif not app and (kind in _FROM_THE_APP or kind.startswith("wecom.")):
            warnings.append(f"no configured source raises {kind}. It comes from WeCom: add the workspace's wecom table")
    return warnings
