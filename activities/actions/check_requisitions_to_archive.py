"""`checkRequisitionsToArchive`: sweep a workspace's requisitions now, and from then on by a schedule."""

from activities.action import Action, Call
from adapters.crm.requisitions import Requisitions
from adapters.crm.schedules import SweepSchedules
from genjin.actions.crm import CHECK_REQUISITIONS_TO_ARCHIVE, CheckRequisitionsToArchive
from genjin.errors import PermanentError
from genjin.machine.outcomes import Accepted


class CheckRequisitionsToArchiveAction(Action[CheckRequisitionsToArchive]):
    contract = CHECK_REQUISITIONS_TO_ARCHIVE

    def repeatable(self, arguments: CheckRequisitionsToArchive, call: Call) -> bool:
        return True

    async def perform(self, arguments: CheckRequisitionsToArchive, call: Call) -> Accepted:
        arguments.require_workspace(call.workspace)
        if defaults := call.settings.archive:
            arguments = arguments.model_copy(update=defaults.model_dump(exclude=arguments.model_fields_set))
        if arguments.move_group_id is None:
            raise PermanentError(
                "bad_argument", "moveGroupId: give it, or set move_group_id in the workspace's archive settings"
            )
        requisitions = call.services.get(Requisitions)
        move_group = await requisitions.move_group(call.workspace, arguments.move_group_id)
        if arguments.every:
            await call.services.get(SweepSchedules).put(
                call.workspace, arguments.move_group_id, arguments.days, arguments.every, begin_now=False
            )
        return Accepted(await requisitions.sweep(call.workspace, move_group, arguments.days, call.key))


ACTION = CheckRequisitionsToArchiveAction()
