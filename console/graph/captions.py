"""What the console's drawing of a flow says: an operator's words, in their language."""

from console.access import Visit
from console.editor.vocabulary import Vocabulary
from console.graph.drawing import Captions
from console.labels import label
from genjin.language.definition import Flow
from genjin.language.graph import Node
from genjin.language.outline import Outline


class OperatorCaptions(Captions):
    def __init__(self, visit: Visit, flow: Flow, period: str) -> None:
        self._visit, self._flow, self._period = visit, flow, period
        self._words = Vocabulary(Outline(flow.to_json()), visit.language)
        self._steps = {step.id: step.data for step in self._words.steps}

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
            what = self._words.duration(step["delay"])
        elif node.kind == "until":
            what = self._words.moment(step["until"])
        else:
            what = step.get("call", "")
        given = step.get("with") or {}
        text = given.get("text") or given.get("title")
        return [
            f"{node.step} · {what}" if what else node.step,
            *([f"“{self._words.message(text)}”"] if isinstance(text, str) else []),
            *self._only_if(step.get("when")),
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
            return [self.sentence(node.lines[1]), *self._only_if(trigger and trigger.audience)]
        events = [label(self._visit.language, event, "event") for event in trigger.on]
        return [*events, *self._only_if(trigger.when)]

    def _only_if(self, condition: object) -> list[str]:
        if not condition:
            return []
        return [self._visit.gettext("Only if: %(condition)s", condition=self._words.condition(condition))]
