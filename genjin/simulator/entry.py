"""One entry of an instance, as the runner keeps it."""

from dataclasses import dataclass

from genjin.definition import Definition
from genjin.events import Event
from genjin.interpreter import Machine
from genjin.matching import Subscription
from genjin.outcomes import Confirmed
from genjin.state import dump_state, load_state

Mail = Event | tuple[str, Confirmed]
"""An event, or the confirmation of the effect with that key."""


@dataclass(slots=True, kw_only=True, eq=False)
class Entry:
    id: str
    number: int
    """Its place in the order of starts."""
    definition: Definition
    lock: str | None
    priority: int
    subscription: Subscription | None
    contents: Machine | bytes
    live: bool = True
    mail: list[Mail] | None = None
    timer: int | None = None
    turns: int = 0

    @property
    def machine(self) -> Machine:
        if isinstance(self.contents, bytes):
            self.contents = Machine(self.definition, load_state(self.contents.decode()))
        return self.contents

    def pack(self) -> None:
        """As JSON, a resting instance takes a fraction of the memory."""
        self.contents = dump_state(self.machine.state).encode()

    def post(self, item: Mail) -> None:
        if self.mail is None:
            self.mail = []
        self.mail.append(item)
