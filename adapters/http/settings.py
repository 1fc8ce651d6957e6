"""What actions may call, and the connections that hold their secrets."""

import functools
import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from adapters.section import Section
from adapters.settings_files import read_settings_file
from genjin.actions.http import ServiceAccount, require_header
from genjin.durations import MINUTE, Duration, format_duration, parse_duration
from genjin.errors import InvalidInput
from genjin.jsondata import digest, parse_json

LONGEST_GRACE = 30 * MINUTE

_HOST_NAME = re.compile(r"(?![\d.]+$)[\w-]+(\.[\w-]+)*\.?")
# Shorter words, such as `Bearer` or `v2`, are no secrets.
_SHORTEST_SECRET = 8


def _network_or_host(entry: str) -> str:
    if not _HOST_NAME.fullmatch(entry):
        try:
            ipaddress.ip_network(entry, strict=False)
        except ValueError:
            raise InvalidInput("write a network such as 10.0.0.0/8 or a host name, with no scheme or port") from None
    return entry


def _key_file(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if given.lstrip().startswith("{"):
        return parse_json(given, "the key")
    try:
        return parse_json(read_settings_file(Path(given)), "the key file")
    except OSError as error:
        raise InvalidInput(f"the key file cannot be read: {error.strerror}") from None


class HttpSettings(Section):
    allow: tuple[Annotated[str, AfterValidator(_network_or_host)], ...] = ()
    """Networks and host names that actions may call although they are not public."""
    per_host: int = Field(default=64, ge=1)
    """How many calls one process has open to one host."""


class Connection(Section):
    base_url: str | None = None
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    service_account: Annotated[ServiceAccount | None, BeforeValidator(_key_file)] = None
    """Google's key file: its path, its text, or a table of its fields."""
    rotation_grace: Duration = "2m"
    """How long a call whose secret is refused waits for a new one. Kubernetes may take a minute or more to bring it."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.base_url is not None and not re.match(r"https?://[^/]", self.base_url, re.IGNORECASE):
            raise InvalidInput("base_url starts with https:// or http://")
        if self.headers and not self.base_url:
            raise InvalidInput("headers need a base_url, since they are sent to that origin only")
        if parse_duration(self.rotation_grace) > LONGEST_GRACE:
            raise InvalidInput(f"rotation_grace is at most {format_duration(LONGEST_GRACE)}")
        for name, value in self.headers.items():
            require_header(name, value.get_secret_value())
        return self

    @property
    def secrets(self) -> list[str]:
        """What a call to `base_url` carries to prove who is calling, apart from an access token."""
        url = urlsplit(self.base_url or "")
        in_url = [url.password or url.username or "", *(value for _, value in parse_qsl(url.query))]
        return list(filter(None, [*in_url, *(value.get_secret_value() for value in self.headers.values())]))

    @functools.cached_property
    def fingerprint(self) -> str:
        """It differs once the address or any secret has changed."""
        key = self.service_account.private_key.get_secret_value() if self.service_account else None
        return digest(self.base_url, key, [value.get_secret_value() for value in self.headers.values()])

    def without_secrets(self, text: str) -> str:
        """A host may quote the key that it refuses, and a job's producer is not meant to know that key."""
        for word in sorted(" ".join(self.secrets).split(), key=len, reverse=True):
            if len(word) >= _SHORTEST_SECRET:
                text = text.replace(word, "***")
        return text
