"""The timeline of one made-up customer who enters a draft, as `genjin simulate` plays it."""

from collections.abc import Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from console.editor.drafting import Checked
from console.editor.examples import sample_events
from console.editor.fields import Field, Shown
from console.editor.summaries import icon_of
from console.editor.vocabulary import Vocabulary
from console.labels import label
from genjin.check.builtin_events import FIELDS
from genjin.durations import DAY, parse_duration
from genjin.expressions.reads import EVERY_FIELD, reads
from genjin.jsondata import JsonObject, to_text
from genjin.language.definition import Definition, Flow
from genjin.language.outline import as_map, as_name
from genjin.language.schedule import SCHEDULED
from genjin.machine.trace import describe
from genjin.simulator.sample import sample_test
from genjin.simulator.suite import Case
from genjin.times import format_time, from_ms

_QUIET_KINDS = ("entered", "stored", "published", "set", "confirmed")
_MOST_LINES = 200


@dataclass(frozen=True, kw_only=True)
class Line:
    at: int
    icon: str
    title: str
    detail: str = ""
    message: str = ""
    has_failed: bool = False


def trigger_fields(
    checked: Checked, words: Vocabulary, typed: Mapping[str, str], now: int, zone: ZoneInfo
) -> list[Shown]:
    """The trigger's data that the flow reads, each with what the person typed or else with a made-up value."""
    flow = checked.flow
    assert flow.trigger
    samples, kind = sample_events().get(flow.trigger.on[0], {}), flow.trigger.on[0]
    names = {name for each in _flows(checked) for name in reads(each.to_json()).get("trigger", ())}

    def made_up(name: str) -> object:
        if name.endswith("At"):
            return from_ms(now + 2 * DAY, zone).strftime("%Y-%m-%d 20:00")
        return samples.get(name, None if kind in FIELDS and not name.endswith("Id") else f"{name}1")

    fields = [Field(key=name, label=words.subject(f"trigger.{name}")) for name in sorted(names - {EVERY_FIELD})]
    return [
        each.show(name, (), each.from_texts([typed[name]]) if name in typed else made_up(each.key))
        for each in fields
        for name in [f"trigger.{each.key}"]
    ]


def has_split(checked: Checked) -> bool:
    return any(step.kind == "split" for flow in _flows(checked) for step in flow.by_id.values())


def later_events(checked: Checked) -> list[str]:
    """The types of event that would make a difference to an instance."""
    definition = Definition.of(checked.flow, {each.name: each for each in _flows(checked)})
    return list(dict.fromkeys(kind for kind, _ in definition.listened))


def simulate(
    checked: Checked,
    words: Vocabulary,
    fields: list[Shown],
    later: tuple[str, str] | None,
    now: int,
    zone: ZoneInfo,
    *,
    person: int,
) -> list[Line]:
    """`later` is a duration and a type of event. The customer is taken to meet the trigger's conditions.

    Each `person` has another key, and so may go another way at a split.
    """
    flow = checked.flow
    assert flow.trigger
    open_to_all = flow.trigger.model_copy(update={"when": None, "audience": None, "rollout": None})
    flow = flow.model_copy(update={"trigger": open_to_all})
    start = (flow.schedule.next_run(zone, after=now) if flow.schedule else None) or now
    data = {each.field.key: each.field.from_texts(each.texts) for each in fields if each.has_value}
    if person:
        data |= {name: f"{name.removesuffix('Id')}{person}" for name in open_to_all.instance_key}
    events = []
    if later:
        parse_duration(later[0])
        text = {"text": words.gettext("Hello")} if "text" in FIELDS.get(later[1], ()) else {}
        moved = {name: value for name, value in data.items() if name in sample_events().get(later[1], ())}
        events = [f"{later[0]} {later[1]} {to_text(text | moved)}"]
    test = sample_test(flow, data, events, start=format_time(start, zone), workspace={"timezone": zone.key})
    called = [each for each in _flows(checked) if each.name != flow.name]
    record = Case(test=test, file=flow.name, line=1, flows=[*called, flow]).play()
    lines = [line for line in record.timeline if line["kind"] not in _QUIET_KINDS]
    return [_line(words, line, zone) for line in lines[:_MOST_LINES]]


def _flows(checked: Checked) -> list[Flow]:
    """The draft, and every flow that it calls."""
    known = {**checked.live, **{each.flow.name: each.flow for each in checked.loaded}}
    return list(Definition.of(checked.flow, known).flows.values())


def _line(words: Vocabulary, line: JsonObject, zone: ZoneInfo) -> Line:
    _, at, sentence = words.gettext, line["at"], words.sentence(describe(line, zone))
    step = words.target(line["step"]) if line.get("step") else ""
    match line["kind"]:
        case "started":
            cause = _("On a schedule") if line["type"] == SCHEDULED else words.event(line["type"])
            return Line(at=at, icon="bolt", title=_("The customer enters"), detail=cause)
        case "event":
            return Line(at=at, icon="bolt", title=words.event(line["type"]))
        case "attempt" if not line.get("error"):
            arguments = as_map(line.get("with"))
            text = "\n".join(filter(None, (as_name(arguments.get(key)) for key in ("title", "text"))))
            title = words.kind(line["action"]) if "/" in line["step"] else step
            return Line(at=at, icon=icon_of(line["action"]), title=title, message=text)
        case "waiting" if "/" not in line["step"]:
            until = from_ms(line["until"], zone).strftime("%m-%d %H:%M")
            return Line(at=at, icon="clock", title=step, detail=_("Waits until %(time)s") % {"time": until})
        case "split":
            return Line(at=at, icon="flows", title=step, detail=f"{line['share']} → {words.target(line['next'])}")
        case "condition":
            wording = _("True: %(condition)s") if line["result"] else _("Not true: %(condition)s")
            return Line(at=at, icon="flows", title=step, detail=wording % {"condition": words.condition(line["when"])})
        case "ended":
            title = label(words.language, line["status"], "status")
            has_failed = line["status"] in ("failed", "expired")
            detail = "" if line["status"] == "completed" else words.sentence(line["reason"])
            return Line(
                at=at, icon="warning" if has_failed else "check", title=title, detail=detail, has_failed=has_failed
            )
        case "attempt" | "error":
            return Line(at=at, icon="warning", title=step, detail=sentence, has_failed=True)
    return Line(at=at, icon="clock", title=step, detail=sentence)
