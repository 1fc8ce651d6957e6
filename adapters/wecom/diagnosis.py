"""What a workspace's WeCom settings can and cannot do."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from adapters.services import Services
from adapters.settings import WorkspaceSettings
from adapters.wecom.api import Api
from adapters.wecom.contacts import read_employees
from adapters.wecom.errcodes import NeedsAdmin, error_of
from adapters.wecom.gateway_events import BUILT_IN
from adapters.wecom.links import acquisition_link_ids
from genjin.jsondata import JsonObject

_FROM_THE_APP = {
    "friend.added",
    "friend.removed",
    "customer.transferred",
    "customer.transferFailed",
    "customer.updated",
    "customer.consented",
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
    "WeCom does not report ordinary chat: make acquisition links with `genjin links` and set acquisition_links, "
    "set kf_accounts, add a gateway, or send the event yourself"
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
    if api.app.acquisition_links:
        found["acquisition links"] = _acquisition_links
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
    if not (employees := await read_employees(api)):
        raise NeedsAdmin("no_employees", "no employee in the app's visible range may use Customer Contact")
    return f"employees who may use it: {len(employees)}"


async def _customer_service(api: Api) -> str:
    may_manage = await _kf_accounts(api)
    for account in api.app.kf_accounts:
        if account not in may_manage:
            raise NeedsAdmin("no_such_account", f"kf_accounts names {account}, which WeCom does not list")
        if not may_manage[account]:
            advice = "in the admin console, under Customer Service, add it to the accounts that the app manages"
            raise NeedsAdmin("not_managed", f"the app does not manage {account}: {advice}")
        agents = await api.get("kf/servicer/list", {"open_kfid": account}, about=account)
        if api.app.hand_over_after and not agents.get("servicer_list"):
            advice = "add one in the admin console, or set hand_over_after = false"
            raise NeedsAdmin("no_agents", f"{account} has no agents to take a conversation from its queue: {advice}")
    return f"accounts found: {len(api.app.kf_accounts)}"


async def _kf_accounts(api: Api) -> dict[str, bool]:
    """Every account of the company, and whether this app may read and write there."""
    listed: list[JsonObject] = []
    while len(listed) % _ACCOUNTS_A_PAGE == 0:
        page = await api.post("kf/account/list", {"offset": len(listed), "limit": _ACCOUNTS_A_PAGE}, repeatable=True)
        if not page.get("account_list"):
            break
        listed += page["account_list"]
    return {account["open_kfid"]: account.get("manage_privilege", True) for account in listed}


async def _acquisition_links(api: Api) -> str:
    if not (made := await acquisition_link_ids(api)):
        raise NeedsAdmin(
            "no_links",
            "acquisition_links is set, but this app has made none, and WeCom reports no reply through a link from the "
            "admin console: run `genjin links create --kind acquisition`",
        )
    return f"links that this app made: {len(made)}"
