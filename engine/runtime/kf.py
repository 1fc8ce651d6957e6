"""Reads customer-service messages into the inbox. A callback only says that there are some."""

from adapters.background import Tasks, forever, report
from adapters.clock import now_ms
from adapters.mongo.bell import Bell
from adapters.mongo.connection import Document
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.wecom import kf
from adapters.wecom.api import Api
from adapters.wecom.kf_accounts import KF_BELL, KfAccounts
from genjin.durations import MINUTE, SECOND

# Callbacks get lost. Reads without a callback's token are tightly limited, so they are rare.
_READ_ANYWAY_MS = 5 * MINUTE


async def read_accounts(services: Services) -> None:
    apps = {name: workspace.wecom for name, workspace in services.settings.workspaces.items() if workspace.wecom}
    if not apps:
        return
    accounts, readers = services.get(KfAccounts), Tasks()
    unannounced = [(name, account) for name, app in apps.items() for account in app.kf_accounts]

    async def start_readers() -> None:
        while unannounced:
            await accounts.ring(*unannounced[-1], now_ms())
            unannounced.pop()
        while held := await accounts.take(list(apps)):
            readers.spawn(_read(services, held))
        await services.get(Bell).wait(KF_BELL)

    try:
        await forever("kf", start_readers)
    finally:
        await readers.finish()


async def _read(services: Services, held: Document) -> None:
    accounts, failures = services.get(KfAccounts), 0
    try:
        await _read_pages(services, held)
    except Exception as error:
        report("kf.read_failed", error, workspace=held["workspace"], account=held["account"])
        failures = held.get("failures", 0) + 1
    gap = min(SECOND << min(failures - 1, 10), _READ_ANYWAY_MS) if failures else _READ_ANYWAY_MS
    try:
        await accounts.release(held, gap, failures=failures)
    except Exception as error:
        report("kf.release_failed", error)


async def _read_pages(services: Services, held: Document) -> None:
    """Events are stored before the cursor moves. A page read twice is dropped by its messages' ids."""
    accounts, api = services.get(KfAccounts), Api(services, held["workspace"])
    cursor, more = held.get("cursor", ""), True
    while more:
        events, cursor, more = await kf.read_page(api, held["account"], cursor, accounts.token(held))
        if recent := [event for event in events if event.time >= held["since"]]:
            await services.get(Inbox).store(held["workspace"], recent)
        if not await accounts.advance(held, cursor):
            return
