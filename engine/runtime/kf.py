"""Reads customer-service messages into the inbox. A callback only says that there are some."""

from functools import partial

from adapters.background import Tasks, forever, report
from adapters.clock import now_ms
from adapters.mongo.connection import Document
from adapters.mongo.inbox import Inbox
from adapters.mongo.notices import WorkNotices
from adapters.services import Services
from adapters.wecom import kf
from adapters.wecom.api import Api
from adapters.wecom.kf_accounts import KF_BELL, KfAccounts
from engine.runtime.kf_hand_over import expect_answers, hand_over_due
from genjin.durations import MINUTE, SECOND

# An account is also read with no callback, in case one was lost. WeCom allows few such reads, so they are rare.
_READ_ANYWAY = 5 * MINUTE


async def read_accounts(services: Services) -> None:
    """Runs for as long as the worker does. It also hands over the conversations that no flow answers."""
    accounts, tasks = services.get(KfAccounts), Tasks()
    requested: set[tuple[str, str]] = set()

    async def start_readers() -> None:
        apps = {name: workspace.wecom for name, workspace in services.settings.workspaces.items() if workspace.wecom}
        listed = {(name, account) for name, app in apps.items() for account in app.kf_accounts}
        for workspace, account in listed - requested:
            await accounts.read_soon(workspace, account, now_ms())
            requested.add((workspace, account))
        requested.intersection_update(listed)
        while apps and (leased := await accounts.take(list(apps))):
            tasks.spawn(_read(services, leased))
        await services.get(WorkNotices).wait(KF_BELL)

    tasks.spawn(forever("kf.hand_over", partial(hand_over_due, services)))
    try:
        await forever("kf", start_readers)
    finally:
        await tasks.finish()


async def _read(services: Services, leased: Document) -> None:
    accounts, failures = services.get(KfAccounts), 0
    try:
        await _read_pages(services, leased)
    except Exception as error:
        report("kf.read_failed", error, workspace=leased["workspace"], account=leased["account"])
        failures = leased.get("failures", 0) + 1
    gap = min(SECOND << min(failures - 1, 10), _READ_ANYWAY) if failures else _READ_ANYWAY
    try:
        await accounts.release(leased, gap, failures=failures)
    except Exception as error:
        report("kf.release_failed", error)


async def _read_pages(services: Services, leased: Document) -> None:
    """Events are stored before the cursor moves. If a page is read twice, the inbox drops the repeats by their ids."""
    accounts, api = services.get(KfAccounts), Api(services, leased["workspace"])
    cursor, more = leased.get("cursor", ""), True
    while more:
        events, cursor, more = await kf.read_page(api, leased["account"], cursor, accounts.token(leased))
        if recent := [event for event in events if event.time >= leased["since"]]:
            await expect_answers(api, recent)
            await services.get(Inbox).store(leased["workspace"], recent)
        if not await accounts.advance(leased, cursor):
            return
