"""The copy of the customer's record with which an instance's workflow begins."""

import asyncio
from dataclasses import asdict

from adapters.background import Tasks, report
from adapters.clock import now_ms
from adapters.mongo.customer_values import CustomerValues
from adapters.mongo.record import Record
from adapters.services import Service, Services
from adapters.wecom.notes import Notes
from engine.runtime.customer_records import RecordKeeper
from genjin.customers.copies import RecordCopy, WantedCopy
from genjin.durations import DAY, SECOND
from genjin.errors import ActionError
from genjin.jsondata import from_text, to_text
from genjin.language.definition import Definition
from genjin.machine.copying import has_a_welcome, wanted_copy

_WAIT_FOR_A_NAME = 2 * SECOND
# A welcome code lives 20 seconds. One that has used up this much of them goes without the name.
_WAIT_NO_LATER_THAN = 10 * SECOND


class FirstCopies(Service):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._values = services.get(CustomerValues)
        self._notes = services.get(Notes)
        self._reads_of_wecom = Tasks()

    async def of(self, record: Record, definition: Definition) -> RecordCopy | None:
        """None if the instance needs no copy.

        A welcome may be sent ahead of its workflow. Both get the same copy, so that the trace shows what was sent.
        """
        if (wanted := wanted_copy(record.workspace, definition, record.trigger)) is None:
            return None
        # Only a trigger with a private part can carry a welcome code.
        if record.revision or not (record.private and has_a_welcome(definition)):
            return await self._values.copy(wanted)
        note = f"first copy:{record.ref}"
        while (noted := await self._notes.get(note)) is None:
            copy = await self._with_names(wanted, record.trigger.stored + _WAIT_NO_LATER_THAN)
            # An expired note stays for a moment, and can be neither read nor replaced.
            if await self._notes.put_first(note, to_text(asdict(copy)), DAY) or now_ms() > record.created_at + DAY:
                return copy
        return RecordCopy(**from_text(noted))

    async def finish(self) -> None:
        await self._reads_of_wecom.finish(0)

    async def _with_names(self, wanted: WantedCopy, deadline: int) -> RecordCopy:
        """A callback has no names, so WeCom is asked for those that are wanted and not known."""
        copy, patience = await self._values.copy(wanted), min(_WAIT_FOR_A_NAME, deadline - now_ms())
        lacks_a_name = any((person or {}).get("name", "") is None for person in (copy.customer, copy.employee))
        if not (lacks_a_name and wanted.customer and patience > 0):
            return copy
        # A late answer still goes into the record.
        reading = self._reads_of_wecom.spawn(self._read_from_wecom(wanted.workspace, wanted.customer))
        await asyncio.wait([reading], timeout=patience / SECOND)
        return await self._values.copy(wanted)

    async def _read_from_wecom(self, workspace: str, customer: str) -> None:
        try:
            await self._services.get(RecordKeeper).read_from_wecom(workspace, customer)
        except ActionError:
            pass  # The loop that reads new contacts tries again, and reports it.
        except Exception as error:
            report("customer.read_failed", error, workspace=workspace)
