"""What the sandbox knows. Each change is one line of the state file, so a kill loses nothing."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from adapters.clock import now_ms
from cli.sandbox.task_index import TaskIndex
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject, from_text, to_text

CORP_ID = "wwsandbox"
AGENT_ID = 1000002
SECRET = "sandbox-app-secret"
TOKEN = "SandboxCallbackToken"
AES_KEY = "SandboxEncodingAesKey0123456789abcdefghijkl"
ADDRESS_BOOK_TOKEN = "SandboxAddressBookToken"
ADDRESS_BOOK_AES_KEY = "SandboxAddressBookAesKey0123456789abcdefghi"

CapPeriod = Literal["month", "week", "day"]

_FORMAT = '{"format":1}'


def app_settings(url: str, corp_id: str = CORP_ID) -> JsonObject:
    credentials = {"secret": SECRET, "token": TOKEN, "aes_key": AES_KEY}
    return {"corp_id": corp_id, "agent_id": AGENT_ID, **credentials, "base_url": url}


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What differs between companies, or is not stated by WeCom."""

    dispatch_ms: int = 200
    """How long a new task is neither listed nor readable."""
    mass_send_cap: CapPeriod = "month"
    sender_wins: bool = True
    """If false, a task goes to the employee who last chatted with the customer, whoever `sender` names."""
    archiving: bool = False
    """Chat is archived, so a welcome needs the customer's consent."""
    address_book: bool = False
    """The address-book sync tool calls back too, with its own keys."""
    account_limit: int = 200
    """The most employees that the company may have. It sets the app's daily limit on messages."""
    trusted_domain: str = ""
    """The host and port to which a login may return. If empty, any loopback address."""


class Company:
    def __init__(self, corp_id: str, state: Path | None, on_message: Callable[[JsonObject], object] | None) -> None:
        self.corp_id = corp_id
        self.auto_tap = False
        self.task_index = TaskIndex()
        self._on_message = on_message
        self._tables: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._keys: dict[str, list[str]] = {}
        self._journal = None
        if state:
            state.parent.mkdir(parents=True, exist_ok=True)
            self._load(state)
            self._journal = state.open("ab", buffering=0)
        self.rules = Rules(**self.table("company").get("rules", {}))

    def change_rules(self, **changes: Any) -> None:
        self.rules = replace(self.rules, **changes)
        self.put("company", "rules", asdict(self.rules))

    def now(self) -> int:
        return now_ms() + int(self.table("company").get("ahead", 0))

    def advance(self, duration: int) -> None:
        self.put("company", "ahead", self.table("company").get("ahead", 0) + duration)

    def table(self, name: str) -> dict[str, Any]:
        """To read. A change goes through `put`."""
        return self._tables.get(name, {})

    def keys(self, table: str) -> list[str]:
        """A table's keys in the order of their first `put`, for reading by position. No key is ever removed."""
        if len(self._keys.get(table, ())) != len(self.table(table)):
            self._keys[table] = list(self.table(table))
        return self._keys.get(table, [])

    def put(self, table: str, key: str, value: Any) -> None:
        self._remember(table, key, value)
        if self._journal:
            self._journal.write(f"{to_text([table, key, value])}\n".encode())

    def append(self, table: str, value: Any) -> None:
        self.put(table, str(len(self.table(table))), value)

    def followers(self, customer: str) -> dict[str, JsonObject]:
        """By employee. A relation's `status` is half, friend, blocked (the customer left) or removed."""
        return self.table(f"followers/{customer}")

    def relate(self, employee: str, customer: str, **changes: Any) -> None:
        known = self.followers(customer).get(employee.lower(), {})
        self.put(f"followers/{customer}", employee.lower(), known | {"userid": employee} | changes)
        if customer not in self.table(f"customers/{employee.lower()}"):
            self.put(f"customers/{employee.lower()}", customer, True)

    def status(self, employee: str, customer: str) -> str:
        return str(self.followers(customer).get(employee.lower(), {}).get("status", "removed"))

    def hire(self, employee: str) -> None:
        if not self.table("employees").get(employee.lower()):
            self.put("employees", employee.lower(), True)

    def employs(self, employee: str) -> bool:
        """Anyone who has not left, so that a flow may name a manager without further set-up."""
        return bool(self.table("employees").get(employee.lower(), True))

    def app_sees(self, employee: str) -> bool:
        """Whether the employee is in the company and in the app's visible range."""
        return self.employs(employee) and not self.table("out_of_range").get(employee.lower())

    def received_since(self, to: str, since: int) -> Iterator[JsonObject]:
        """Newest first."""
        return takewhile(lambda message: message["at"] >= since, reversed(self.table(f"received/{to}").values()))

    def deliver(self, to: str, via: str, sender: str | None, text: str, **more: Any) -> None:
        message: JsonObject = {
            "to": to,
            "via": via,
            "from": sender,
            "text": text,
            "attachments": [],
            "at": self.now(),
        } | more
        self.append("received", message)
        self.append(f"received/{to}", message)
        if self._on_message:
            self._on_message(message)

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _load(self, state: Path) -> None:
        if not state.exists() or not state.stat().st_size:
            state.write_text(f"{_FORMAT}\n", encoding="utf-8")
        mark, *lines = state.read_text(encoding="utf-8").split("\n")
        if mark != _FORMAT:
            raise InvalidInput(f"{state} is not a state file of this sandbox: name another, or delete it")
        for table, key, value in map(from_text, filter(None, lines)):
            self._remember(table, key, value)

    def _remember(self, table: str, key: str, value: Any) -> None:
        self._tables[table][key] = value
        if table == "tasks":
            self.task_index.update(value)
