"""Links that sign a person in once, without WeCom."""

from adapters.mongo.console_sessions import ConsoleSessions, Person
from adapters.services import Services
from console.addresses import address


async def sign_in_link(services: Services, console_url: str, person: Person, *, lifetime_ms: int) -> str:
    secret = await services.get(ConsoleSessions).add("link", person, lifetime_ms=lifetime_ms)
    return console_url.rstrip("/") + address("/sign-in/link", key=secret)
