"""`setCustomer`: merge aliases and attributes into a customer's record."""

from activities.action import Action, Call
from adapters.mongo.customers import Customers
from genjin.actions.customers import SET_CUSTOMER, SetCustomer
from genjin.customers.edits import Edit, refusals_as_step_errors
from genjin.machine.outcomes import Accepted


class SetCustomerAction(Action[SetCustomer]):
    contract = SET_CUSTOMER

    def repeatable(self, arguments: SetCustomer, call: Call) -> bool:
        return True

    async def perform(self, arguments: SetCustomer, call: Call) -> Accepted:
        with refusals_as_step_errors(self.contract.name):
            edit = Edit.read(call.settings.alias_rules, arguments.aliases, arguments.attributes)
            await call.services.get(Customers).change(call.workspace, arguments.customer_id, edit.apply)
        return Accepted()


ACTION = SetCustomerAction()
