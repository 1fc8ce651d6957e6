"""A test spoils, limits, watches and counts the calls to the API."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cli.sandbox.call_limits import CallLimits
from cli.sandbox.controls.base import BaseControls
from genjin.durations import SECOND
from genjin.jsondata import JsonObject

Hook = Callable[[JsonObject], Any]


@dataclass(frozen=True)
class Fault:
    errcode: int = 0
    delay_ms: int = 0
    lose: bool = False


@dataclass
class _Rule[EffectT]:
    """Applies to the next `times` calls to `path` (`*` for any) whose body has `containing`. -1 is all of them."""

    effect: EffectT
    path: str
    times: int
    containing: str

    def use_for(self, path: str, body: JsonObject) -> bool:
        applies = self.times != 0 and self.path in (path, "*") and (not self.containing or self.containing in str(body))
        self.times -= applies
        return applies


class CallControls(BaseControls):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._limits = CallLimits()
        self._faults: list[_Rule[Fault]] = []
        self._hooks_before: list[_Rule[Hook]] = []
        self._hooks_after: list[_Rule[Hook]] = []
        self._hook_errors: list[Exception] = []
        self._calls_by_path: defaultdict[str, list[JsonObject]] = defaultdict(list)
        for call in self.company.table("calls").values():
            self._calls_by_path[call["path"]].append(call)

    def calls(self, path: str | None = None, containing: str = "") -> list[JsonObject]:
        """Every call to the API, repeats and refusals included: `{path, body, at, errcode, lost}`."""
        made = self._calls_by_path.get(path, []) if path else self.company.table("calls").values()
        return [call for call in made if not containing or containing in str(call["body"])]

    def call_counts(self) -> dict[str, int]:
        """By API, refusals included."""
        return {path: len(made) for path, made in self._calls_by_path.items()}

    def inject(
        self, path: str, errcode: int = 0, delay: float = 0, lose: bool = False, times: int = 1, containing: str = ""
    ) -> None:
        """Spoil the next calls to `path` (`*` for any) whose body has `containing`; `times` -1 is all of them.

        `errcode` refuses the call. `lose` makes the call and answers HTTP 502. `delay` makes the call and answers
        that many seconds late.
        """
        self._faults.append(_Rule(Fault(errcode, int(delay * SECOND), lose), path, times, containing))

    def limit(
        self,
        path: str = "*",
        per_minute: int | None = None,
        per_hour: int | None = None,
        parallel: int | None = None,
        latency_ms: int | None = None,
    ) -> None:
        """Change the limits of one API, or of each; 0 is no limit. Calls overlap only if they take `latency_ms`."""
        given = {"per_minute": per_minute, "per_hour": per_hour, "parallel": parallel, "latency_ms": latency_ms}
        self._limits.change(path, {name: value for name, value in given.items() if value is not None})

    def before(self, path: str, hook: Hook, times: int = 1, containing: str = "") -> None:
        """Run `hook({path, body})`, which may be async, when a call has arrived and before it takes effect."""
        self._hooks_before.append(_Rule(hook, path, times, containing))

    def after(self, path: str, hook: Hook, times: int = 1, containing: str = "") -> None:
        """Run `hook({path, body, errcode, answer, ...})` when a call has been served and before its answer leaves."""
        self._hooks_after.append(_Rule(hook, path, times, containing))

    def clear_faults(self) -> None:
        """Undo `inject`, `limit`, `before` and `after`."""
        for rules in (self._faults, self._hooks_before, self._hooks_after):
            rules.clear()
        self._limits.reset()

    async def close(self) -> None:
        await super().close()
        if self._hook_errors:
            raise ExceptionGroup("hooks of the sandbox failed", self._hook_errors)

    def _fault_for(self, path: str, body: JsonObject) -> Fault:
        return next((rule.effect for rule in self._faults if rule.use_for(path, body)), Fault())

    async def _run_hooks(self, rules: list[_Rule[Hook]], call: JsonObject) -> None:
        for hook in [rule.effect for rule in rules if rule.use_for(call["path"], call["body"])]:
            try:
                if inspect.isawaitable(result := hook(call)):
                    await result
            except Exception as error:
                # Raised here it would be an HTTP 500, which the caller retries, and the test would never see it.
                self._hook_errors.append(error)

    def _record(self, call: JsonObject) -> None:
        self.company.append("calls", call)
        self._calls_by_path[call["path"]].append(call)
