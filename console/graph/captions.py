"""What the console's drawing of a flow says: an operator's words, in their language."""

from console.access import Visit
from console.formats import exact_duration
from console.graph.drawing import Captions
from console.labels import label
from genjin.language.definition import Flow
from genjin.language.graph import Node
from genjin.language.outline import Outline


class OperatorCaptions(Captions):
    def __init__(self, visit: Visit, flow: Flow, period: str) -> None:
        self._visit, self._flow, self._period = visit, flow, period
        self._steps = {step.id: step.data for step in Outline(flow.to_json()).steps}

    def sentence(self, text: str) -> str:
        return self._visit.sentence(text)

    def status(self, name: str) -> str:
        return label(self._visit.language, name, "status").lower()

    def title(self, node: Node) -> str:
        if node.step is None:
            return self._visit.gettext("Entered") if node.kind == "start" else self._visit.gettext("Completed")
        return label(self._visit.language, self._steps[node.step].get("action") or node.kind, "step")

    def details(self, node: Node) -> list[str]:
        if node.step is None:
            return self._trigger(node) if node.kind == "start" else []
        step = self._steps[node.step]
        if node.kind == "delay":
            what = exact_duration(self._visit.language, step["delay"])
        elif node.kind in ("until", "call"):
            what = str(step[node.kind])
        else:
            what = ""
        given = step.get("with") or {}
        text = given.get("text") or given.get("title")
        return [
            f"{node.step} · {what}" if what else node.step,
            *([f"“{text}”"] if isinstance(text, str) else []),
            *map(self.sentence, node.lines[2:]),
        ]

    def link(self, node: Node) -> str | None:
        """To the instances that are at the step, or ended there."""
        which = {"status": "completed"} if node.kind == "end" else {"step": node.step}
        return self._visit.url(
            "/instances", flow=self._flow.name, version=self._flow.version, period=self._period, **which
        )

    def _trigger(self, node: Node) -> list[str]:
        trigger = self._flow.trigger
        if trigger is None or trigger.schedule:
            return [self.sentence(line) for line in node.lines[1:]]
        events = [label(self._visit.language, event, "event") for event in trigger.on]
        return [*events, *([self.sentence(f"when {trigger.when}")] if trigger.when else [])]
