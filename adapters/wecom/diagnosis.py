"""What a workspace's WeCom settings can and cannot do."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from adapters.services import Services
from adapters.settings import WorkspaceSettings
from adapters.wecom.api import Api
from adapters.wecom.errcodes import NeedsAdmin, error_of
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
_APP_DISABLED = 50003
_ACCOUNTS_A_PAGE = 100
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


def probes(services: Services, workspace: str) -> dict[str, Callable[[], Awaitable[str]]]:
    """Harmless reads by name, the credentials first. Each says what it found, or raises what an admin must do."""
    api = Api(services, workspace)
    found = {"WeCom credentials": _credentials, "WeCom app": _app, "customer contact": _customer_contact}
    if api.app.kf_accounts:
        found["customer service"] = _customer_service
    return {name: partial(probe, api) for name, probe in found.items()}


async def _credentials(api: Api) -> str:
    await api.token()
    return f"a token for {api.app.corp_id}"


async def _app(api: Api) -> str:
    app = await api.get("agent/get", {"agentid": str(api.app.agent_id)})
    if app.get("close"):
        raise error_of(_APP_DISABLED)
    return str(app.get("name"))


async def _customer_contact(api: Api) -> str:
    employees = (await api.get("externalcontact/get_follow_user_list", {})).get("follow_user")
    if not employees:
        raise NeedsAdmin("no_employees", "no employee in the app's visible range may use Customer Contact")
    return f"employees who may use it: {len(employees)}"


async def _customer_service(api: Api) -> str:
    listed: list[str] = []
    while len(listed) % _ACCOUNTS_A_PAGE == 0:
        page = await api.post("kf/account/list", {"offset": len(listed), "limit": _ACCOUNTS_A_PAGE}, repeatable=True)
        if not page.get("account_list"):
            break
        listed += [account["open_kfid"] for account in page["account_list"]]
    if missing := [account for account in api.app.kf_accounts if account not in listed]:
        raise NeedsAdmin("no_such_account", f"kf_accounts names {', '.join(missing)}, which WeCom does not list")
    return f"accounts found: {len(api.app.kf_accounts)}"
