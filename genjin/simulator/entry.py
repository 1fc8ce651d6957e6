"""One entry of an instance, as the runner keeps it."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from genjin.customers.copies import WantedCopy
from genjin.events import Event
from genjin.language.definition import Definition
from genjin.machine.interpreter import Machine
from genjin.machine.outcomes import Confirmed, Withdrawn
from genjin.machine.state import State, dump_state, load_state
from genjin.matching import Subscription

_WINDOW_BITS = -12

Mail = Event | tuple[str, Confirmed | Withdrawn]
"""An event, or what has come of the effect with that key."""


class Packer:
    """Keeps resting instances as JSON. They are much alike, so the first one is the dictionary for the rest."""

    def __init__(self) -> None:
        self._first = b""

    def pack(self, state: State) -> bytes:
        text = dump_state(state).encode()
        self._first = self._first or text[:2000]
        # A small window, since setting up the usual one costs more than compressing.
        packing = zlib.compressobj(1, zlib.DEFLATED, _WINDOW_BITS, 3, zdict=self._first)
        return packing.compress(text) + packing.flush()

    def unpack(self, packed: bytes) -> State:
        return load_state(zlib.decompressobj(_WINDOW_BITS, zdict=self._first).decompress(packed).decode())


@dataclass(slots=True, kw_only=True, eq=False)
class Entry:
    id: str
    identity: str
    number: int
    """Its place in the order of starts."""
    definition: Definition
    lock: str | None
    priority: int
    subscription: Subscription | None
    match_keys: Sequence[int]
    wanted: WantedCopy | None
    contents: Machine | bytes
    packer: Packer | None = None
    live: bool = True
    mail: list[Mail] | None = None
    timer: int | None = None
    moves: int = 0

    @property
    def machine(self) -> Machine:
        if isinstance(self.contents, bytes):
            assert self.packer
            self.contents = Machine(self.definition, self.packer.unpack(self.contents))
        return self.contents

    def rest(self) -> None:
        if self.packer:
            self.contents = self.packer.pack(self.machine.state)

    def post(self, item: Mail) -> None:
        if self.mail is None:
            self.mail = []
        self.mail.append(item)
