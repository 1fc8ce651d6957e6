"""Runs every check on the flows that are about to be published, and blames only what that would change.

A published flow may break a rule that is newer than it is. That must stop neither it nor any other flow.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from genjin.check.arguments import check_actions
from genjin.check.calls import check_calls, check_total_size, names_passed_to
from genjin.check.emit_cycles import check_emit_cycles
from genjin.check.expressions import check_expressions
from genjin.check.flow_set import FlowSet
from genjin.check.jumps import check_jumps
from genjin.check.rules import check_rules, check_schedule
from genjin.check.secrets import check_secrets
from genjin.check.shape import check_blanks, check_storable
from genjin.check.welcomes import check_welcomes
from genjin.expressions.analysis import Analyser
from genjin.language.outline import Outline
from genjin.language.validation import Finding

_MOST_FROM_ONE_CHECK = 500


class Checks:
    def __init__(self, live: Mapping[str, Outline], given: Mapping[str, Outline]) -> None:
        """The flows in `given` replace those of `live` with their names."""
        self._before = FlowSet(live)
        self._after = FlowSet({**live, **given})
        self._not_given = [outline for name, outline in live.items() if name not in given]
        self._analyser = Analyser()

    def of_changed(self, outline: Outline) -> list[Finding]:
        return [*_all_findings(outline, self._after, self._analyser), *self._effects_on_callers(outline)]

    def of_unchanged(self, outline: Outline) -> list[Finding]:
        """Only what the other files' changes would cause in it."""
        found = _all_findings(outline, self._after, Analyser())
        tolerated = set(_all_findings(outline, self._before, Analyser())) if found else set()
        return [finding for finding in found if finding not in tolerated]

    def of_earlier_version(self, outline: Outline) -> list[Finding]:
        """It passed the checks of its day, but the flows around it may have changed since."""
        return [
            *_findings_between_flows(outline, self._after, late_welcome_allowed=True),
            *self._effects_on_callers(outline),
        ]

    def _effects_on_callers(self, called: Outline) -> Iterator[Finding]:
        for caller in self._not_given:
            if called in self._after.with_called(caller.name):
                tolerated = set(_findings_between_flows(caller, self._before))
                for finding in _findings_between_flows(caller, self._after):
                    if finding not in tolerated:
                        message = f"{caller.name} calls this flow, and would no longer fit ({finding[1]})"
                        yield ("flow",), message, "change both together"


def _all_findings(outline: Outline, flows: FlowSet, analyser: Analyser) -> list[Finding]:
    own = _first_of_each(
        check_blanks(outline),
        check_storable(outline),
        check_jumps(outline, flows),
        check_expressions(outline, names_passed_to(outline, flows), analyser),
        check_actions(outline),
        check_secrets(outline),
        check_rules(outline),
        check_schedule(outline),
    )
    return [*own, *_findings_between_flows(outline, flows)]


def _findings_between_flows(outline: Outline, flows: FlowSet, *, late_welcome_allowed: bool = False) -> list[Finding]:
    return _first_of_each(
        check_calls(outline, flows),
        check_total_size(outline, flows),
        check_emit_cycles(outline, flows),
        () if late_welcome_allowed else check_welcomes(outline, flows),
    )


def _first_of_each(*checks: Iterable[Finding]) -> list[Finding]:
    return [finding for findings in checks for finding in islice(findings, _MOST_FROM_ONE_CHECK)]
