"""A workspace's WeCom app, group robots and gateway."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from adapters.customer_settings import CustomerSettings
from adapters.section import Section
from genjin.durations import Duration
from genjin.errors import InvalidInput
from genjin.events import EVENT_TYPE

OFFICIAL_URL = "https://qyapi.weixin.qq.com"


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        # Values copied from a web page often bring a space along.
        text = secret.get_secret_value().strip()
        if not re.fullmatch(pattern, text):
            raise InvalidInput(advice)
        return SecretStr(text)

    return AfterValidator(check)


def _web_address(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query:
        raise InvalidInput("is an http or https address with no query")
    return parts.geturl()


def _api_root(url: str) -> str:
    return url.rstrip("/").removesuffix("/cgi-bin")


def _event_type(name: str) -> str:
    if not EVENT_TYPE.fullmatch(name):
        raise InvalidInput("an event's type is a name with a dot in it, such as friend.added")
    return name


def _false_as_none(value: Any) -> Any:
    """TOML has no null, and an environment variable is text."""
    return None if str(value).lower() == "false" else value


_Name = Annotated[str, AfterValidator(str.strip), Field(min_length=1)]
_Secret = Annotated[SecretStr, _matching(r"[!-~]+", "is empty, or holds a space or a character that is not ASCII")]
WebAddress = Annotated[str, AfterValidator(_web_address)]
_DurationOrFalse = Annotated[Duration | None, BeforeValidator(_false_as_none)]


class CallbackKeys(Section):
    token: _Secret
    aes_key: Annotated[SecretStr, _matching("[A-Za-z0-9+/]{43}", "is the EncodingAESKey: 43 letters and digits")]


class WeComSettings(CallbackKeys):
    corp_id: _Name
    agent_id: int
    secret: _Secret
    address_book: CallbackKeys | None = None
    """The address-book sync tool's own keys, if it calls back too."""
    base_url: Annotated[WebAddress, AfterValidator(_api_root)] = OFFICIAL_URL
    login_url: WebAddress | None = None
    """Stands in for both of WeCom's sign-in hosts, as the sandbox and a private edition of WeCom do."""
    timeout: Duration = "10s"
    calls_per_minute: int = Field(default=10_000, gt=0)
    calls_per_hour: int = Field(default=150_000, gt=0)
    account_limit: int = Field(default=200, gt=0)
    """The most employees that WeCom allows the company. The app may send 200 times as many messages a day."""
    media_dir: Path | None = None
    """Where an attachment's `path` is looked for. Default: `media/WORKSPACE` in the working folder."""
    kf_accounts: tuple[_Name, ...] = ()
    """Customer-service accounts to read even before their first callback."""
    hand_over_after: _DurationOrFalse = "1m"
    """How long a customer-service message waits for a flow's answer before its conversation goes to the queue."""
    remind_after: _DurationOrFalse = "2h"
    """How long a task may stay unsent before its employee is reminded."""
    search_for: Duration = "2m"
    """How long WeCom may take to list a new task. A task whose answer was lost is searched for this long."""
    acquisition_links: bool = False
    """Whether customers come through this app's acquisition links, so that first replies are reported."""


class GatewaySettings(Section):
    url: WebAddress = "https://manager.wecomapi.com/wecom/finder/api"
    token: _Secret
    token_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "WECOM-TOKEN"
    callback_secret: Annotated[
        SecretStr, _matching("[A-Za-z0-9_-]{16,}", "needs 16 letters and digits or more: use `openssl rand -hex 24`")
    ]
    """The last part of the callback address. The gateway signs nothing, so this is all that protects it."""
    accounts: Annotated[dict[str, _Name], Field(min_length=1)]
    """Each employee's logged-in device (`guid`)."""
    events: dict[str, Annotated[str, AfterValidator(_event_type)]] = Field(default_factory=dict)
    """Further `msgType` codes, and the event that each raises."""
    timeout: Duration = "10s"


class WeComWorkspace(CustomerSettings):
    """The part of `[workspaces.NAME]` that is about WeCom and its customers."""

    wecom: WeComSettings | None = None
    robots: dict[str, _Secret] = Field(default_factory=dict)
    """Each group robot's key, or its whole webhook address."""
    gateway: GatewaySettings | None = None
