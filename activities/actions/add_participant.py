"""`addParticipant`: add employees to the chat of a CRM object."""

from activities.action import Action, Call
from adapters.crm.chats import Chats
from adapters.crm.database import CrmDatabase
from adapters.crm.documents import stored_id
from genjin.actions.crm import ADD_PARTICIPANT, AddParticipant
from genjin.machine.outcomes import Accepted


class AddParticipantAction(Action[AddParticipant]):
    contract = ADD_PARTICIPANT

    def repeatable(self, arguments: AddParticipant, call: Call) -> bool:
        return True

    async def perform(self, arguments: AddParticipant, call: Call) -> Accepted:
        arguments.require_workspace(call.workspace)
        crm, object_id = call.services.get(CrmDatabase), stored_id(arguments.object_id)
        employees = [stored_id(employee) for employee in arguments.employee_ids]
        await crm.require_object(call.workspace, arguments.model, object_id, "objectId")
        await crm.refuse_foreign(call.workspace, crm.names.employees, "employees", employees, "employeeIds")
        added = await call.services.get(Chats).add_participants(
            call.workspace, arguments.model, object_id, employees, call.key
        )
        return Accepted({"added": [str(employee) for employee in added]})


ACTION = AddParticipantAction()
