"""`transferCustomer`: hand a customer to another employee. WeCom completes it a day later, unless it is refused."""

from activities.action import Call
from activities.own_changes import keep_in_record
from activities.wecom_action import WeComAction, api_of
from adapters.clock import now_ms
from adapters.wecom.contacts import TRANSFER_DONE, TRANSFER_WAITING, start_transfer, transfer_status
from genjin.actions.wecom import TRANSFER_CUSTOMER, TransferCustomer
from genjin.errors import PermanentError
from genjin.jsondata import JsonObject
from genjin.machine.outcomes import Accepted, Confirmed, Unsettled

_UNDER_WAY = ("40100", "40129")
_FAILED = {
    3: ("customer_refused", "the customer refused the transfer"),
    4: ("customer_limit_exceed", "the employee who would take over has as many contacts as WeCom allows"),
}


class TransferCustomerAction(WeComAction[TransferCustomer]):
    contract = TRANSFER_CUSTOMER

    def contact(self, arguments: TransferCustomer) -> tuple[str, str]:
        return arguments.employee_id, arguments.customer_id

    async def send(self, arguments: TransferCustomer, call: Call) -> Accepted:
        try:
            await start_transfer(api_of(call), text=arguments.text, **_parties(arguments))
        except PermanentError as error:
            # The transfer under way may be to someone else.
            if error.code not in _UNDER_WAY or not await self.recover(arguments, call, 0):
                raise
        return _started(arguments)

    async def recover(self, arguments: TransferCustomer, call: Call, claimed_at: int) -> Accepted | None:
        status = await transfer_status(api_of(call), **_parties(arguments))
        return _started(arguments) if status == TRANSFER_WAITING else None

    async def ask_for_result(self, receipt: JsonObject, call: Call) -> Confirmed | Unsettled:
        status = await transfer_status(api_of(call), **receipt)
        if status in _FAILED:
            raise PermanentError(*_FAILED[status])
        if status != TRANSFER_DONE:
            return Unsettled()
        employee, to, began_at = receipt["employee"], receipt["to"], receipt.get("since") or now_ms()
        await keep_in_record(
            call, receipt["customer"], lambda record: record.transfer(employee, to, began_at=began_at, now=now_ms())
        )
        return Confirmed({"employeeId": to})


def _parties(arguments: TransferCustomer) -> JsonObject:
    return {"employee": arguments.employee_id, "to": arguments.to, "customer": arguments.customer_id}


def _started(arguments: TransferCustomer) -> Accepted:
    return Accepted(receipt=_parties(arguments) | {"since": now_ms()})


ACTION = TransferCustomerAction()
