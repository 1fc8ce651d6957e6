"""Correcting the wording for instances that are running."""

from pydantic import Field

from bridge.api.access import AppServices, Manager, api_router
from bridge.api.shapes import Given, Version
from engine.operations.upgrade import Upgraded, upgrade

router = api_router("flows")


class ToUpgrade(Given):
    old: Version | None = Field(default=None, alias="from")
    """Default: every version but the live one."""
    dry_run: bool = False


@router.post("/flows/{flow}/upgrade")
async def upgrade_flow(caller: Manager, services: AppServices, flow: str, given: ToUpgrade | None = None) -> Upgraded:
    """Move running instances to the live version, which may differ from theirs only in `with` values and the title."""
    given = given or ToUpgrade()
    return await upgrade(services, caller.workspace, flow, old=given.old, by=caller.actor, dry_run=given.dry_run)
