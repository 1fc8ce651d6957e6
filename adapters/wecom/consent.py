"""Welcomes that wait for a customer's consent to chat archiving, which comes later with a new welcome code."""

from dataclasses import asdict, dataclass

from adapters.services import Services
from adapters.wecom.notes import Notes
from genjin.durations import DAY
from genjin.events import CUSTOMER, EMPLOYEE, Event, comparable
from genjin.jsondata import JsonObject, digest, from_text, to_text

CONSENTED = "customer.consented"

# After this long a welcome would no longer read as one.
_WAITS_FOR = 7 * DAY


@dataclass(frozen=True, slots=True)
class PostponedWelcome:
    key: str
    """The effect that WeCom refused."""
    arguments: JsonObject


async def postpone(services: Services, workspace: str, added: Event, welcome: PostponedWelcome) -> None:
    await services.get(Notes).put(_note(workspace, added), to_text(asdict(welcome)), _WAITS_FOR)


async def postponed_for(services: Services, workspace: str, consent: Event) -> PostponedWelcome | None:
    found = await services.get(Notes).get(_note(workspace, consent))
    return PostponedWelcome(**from_text(found)) if found else None


def _note(workspace: str, event: Event) -> str:
    return f"postponed:{digest(workspace, *(comparable(name, event.data.get(name)) for name in (EMPLOYEE, CUSTOMER)))}"
