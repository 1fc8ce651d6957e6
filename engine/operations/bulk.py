"""What the changes to instances and to dead letters share, whether they are made by id or by filter."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import replace

from pydantic import Field, computed_field

from adapters.clock import now_ms
from adapters.mongo.dead_letters import DeadLetter
from adapters.mongo.filters import Filter
from adapters.mongo.record import Record
from engine.results import Result
from engine.wording import OBSTACLES
from genjin.errors import Conflict

_AT_ONCE = 20
_MOST_REFUSALS_LISTED = 100


class Obstacle(Conflict):
    """Why one instance or dead letter cannot be changed. Its code is a key of `OBSTACLES`."""

    def __init__(self, code: str, **values: str) -> None:
        self.code, self.values = code, values
        self.prefix = ""

    def __str__(self) -> str:
        return self.prefix + OBSTACLES[self.code].format(**self.values)

    def to(self, action: str, subject: str) -> Obstacle:
        """Say what was being done, for a change that was asked for by id."""
        self.prefix = f"cannot {action} {subject}: "
        return self


class Refusal(Result):
    id: str
    code: str
    values: dict[str, str]

    @property
    def obstacle(self) -> Obstacle:
        return Obstacle(self.code, **self.values)


class Changed(Result):
    matched: int
    changed: int = 0
    refusals: list[Refusal] = Field(default_factory=list, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def refused(self) -> list[str]:
        """The reasons for the first hundred that were left as they are."""
        return [f"{refusal.id}: {refusal.obstacle}" for refusal in self.refusals]


def total(parts: Collection[Changed]) -> Changed:
    """One change that was made in several workspaces."""
    refusals = [refusal for part in parts for refusal in part.refusals][:_MOST_REFUSALS_LISTED]
    return Changed(matched=sum(p.matched for p in parts), changed=sum(p.changed for p in parts), refusals=refusals)


def up_to_now[FilterT: Filter](wanted: FilterT) -> FilterT:
    """Leave out whatever comes from now on, which was not in the count that the operator saw."""
    return replace(wanted, until=min(wanted.until or now_ms() + 1, now_ms() + 1))


def describe(wanted: Filter) -> str:
    """For the audit."""
    return ", ".join(f"{name}={value}" for name, value in wanted.given().items()) or "all"


async def change_each[ItemT: (Record, DeadLetter)](
    pages: AsyncIterator[list[ItemT]], change: Callable[[ItemT], Awaitable[None]]
) -> Changed:
    """An obstacle to one does not stop the others."""
    from adapters.background import for_each  # Slow to import, and a cancel does not need it.

    matched = changed = 0
    refusals: list[Refusal] = []

    async def try_to_change(item: ItemT) -> None:
        nonlocal changed
        try:
            await change(item)
            changed += 1
        except Obstacle as obstacle:
            if len(refusals) < _MOST_REFUSALS_LISTED:
                refusals.append(Refusal(id=item.id, code=obstacle.code, values=obstacle.values))

    async for page in pages:
        matched += len(page)
        await for_each(page, try_to_change, at_once=_AT_ONCE)
    return Changed(matched=matched, changed=changed, refusals=refusals)
