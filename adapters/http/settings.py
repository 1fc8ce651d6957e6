"""What actions may call, and the connections that hold their secrets."""

from pydantic import SecretStr

from adapters.section import Section


class HttpSettings(Section):
    allow: tuple[str, ...] = ()


class Connection(Section):
    base_url: str | None = None
    headers: dict[str, SecretStr] = {}  # noqa: RUF012
