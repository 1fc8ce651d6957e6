"""A flow's numbers as one HTML file, with no script, that asks no server for anything."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

from cli.report.wording import describe_period, outcomes
from console.graph.drawing import chips, drawing
from console.graph.markup import Html, bar, percent, tag
from engine.reports.funnel import Funnel, SplitCounts
from engine.reports.stats import Stats
from engine.wording import REFUSALS, message_reason
from genjin.language.definition import Flow
from genjin.language.graph import describe_rule
from genjin.machine.state import STATUSES

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_LEGEND = (
    "A card's large number is how many reached that step, and its share of all who started. "
    "Below it: how many are there now, and how many ended early there. Dashed arrows are skips, timeouts and errors."
)


def page(stats: Stats, flows: Mapping[int, Flow]) -> str:
    """`flows` has each version that `stats` counts."""
    title = stats.title or stats.flow
    sheets = (files("cli.report") / "page.css", files("console") / "static" / "drawing.css")
    style = Html("".join(sheet.read_text(encoding="utf-8") for sheet in sheets))
    totals = {"started": stats.started}
    for funnel in stats.versions:
        totals |= {status: totals.get(status, 0) + count for status, count in funnel.statuses.items()}
    tiles = [_tile(name, count, stats.started) for name, count in totals.items()]
    body = tag(
        "body",
        tag("h1", title),
        tag("p.quiet", f"{stats.flow} · {describe_period(stats)}"),
        tag("div.tiles", *tiles, _tile("refused", sum(stats.refused.values()), 0)),
        *(_version(flows[funnel.version], funnel, stats.live_version) for funnel in stats.versions),
        _refused(stats.refused),
    )
    return "<!doctype html>" + tag(
        "html", tag("head", _HEAD, tag("title", title), tag("style", style)), body, lang="en"
    )


def _tile(name: str, count: int, whole: int) -> Html:
    share = f" · {percent(count, whole)}" if whole and name != "started" else ""
    return tag(f"div.tile.{name}", tag("strong", f"{count:,}"), name + share)


def _version(flow: Flow, funnel: Funnel, live: int) -> Html:
    heading = tag(
        "h2", f"Version {funnel.version}", tag("span.chip.completed", "live") if flow.version == live else None
    )
    splits = [part for split in funnel.splits for part in _split(split)]
    tables = tag("div.tables", *_steps(funnel), *_messages(funnel), *_failures(funnel), *splits, *_voids(flow, funnel))
    return tag(
        "section", heading, tag("p.quiet", _LEGEND), tag("div.sides", tag("div.scroll", drawing(flow, funnel)), tables)
    )


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """A header that starts with `#` is over numbers."""
    kinds = [".number" if header.startswith("#") else "" for header in headers]

    def line(cell: str, values: Iterable[object]) -> Html:
        texts = (f"{value:,}" if isinstance(value, int) else value for value in values)
        return tag("tr", *(tag(cell + kind, text) for kind, text in zip(kinds, texts, strict=True)))

    return tag(
        "table", line("th", (header.removeprefix("#") for header in headers)), *(line("td", row) for row in rows)
    )


def _steps(funnel: Funnel) -> list[Html]:
    whole = funnel.instances
    rows = [
        (
            step.step,
            step.reached,
            bar(step.reached, whole),
            step.now or "",
            tag("div", *chips(step.ended)),
        )
        for step in funnel.steps
    ]
    return [tag("h3", "Steps"), _table(("Step", "#Reached", "", "#Now", "Ended there"), rows)]


def _messages(funnel: Funnel) -> list[Html]:
    """The page is made to be passed on, so it shows an error's code and not its words, which may name a customer."""
    rows = [
        (step.step, tag(f"span.chip.{each.status}", each.status), each.count, message_reason(each.reason, None))
        for step in funnel.steps
        for each in step.message_reasons
    ]
    return [tag("h3", "Messages"), _table(("Step", "Status", "#Messages", "Reason"), rows)] if rows else []


def _failures(funnel: Funnel) -> list[Html]:
    rows = [
        (each.step, tag(f"span.chip.{each.status}", each.status), each.count, each.code or each.reason)
        for each in funnel.failures
    ]
    return [tag("h3", "Failed and expired"), _table(("Step", "Status", "#Instances", "Reason"), rows)] if rows else []


def _split(split: SplitCounts) -> list[Html]:
    """An arm in each column, so that one outcome is compared along a row."""
    arms = split.arms
    counts = [{(status, text): count for status, text, count in outcomes(arm)} for arm in arms]
    rows: list[Sequence[object]] = [("instances", *(arm.instances for arm in arms))]
    for outcome in sorted({key for each in counts for key in each}, key=lambda key: (STATUSES.index(key[0]), key[1])):
        shares = [(each.get(outcome, 0), arm.instances) for each, arm in zip(counts, arms, strict=True)]
        cells = [
            tag("span", tag("span.quiet", f"{part:,} · "), tag("b", percent(part, whole))) for part, whole in shares
        ]
        rows.append((tag(f"span.chip.{outcome[0]}", outcome[1]), *cells))
    headers = ["", *(f"#{arm.next}" + (f" ({arm.share})" if arm.share else "") for arm in arms)]
    return [tag("h3", f"Split: {split.step}"), _table(headers, rows)]


def _voids(flow: Flow, funnel: Funnel) -> list[Html]:
    if not flow.void_rules:
        return []
    rules = "; ".join(describe_rule(rule.model_dump()) for rule in flow.void_rules)
    rows = [(rule, count, percent(count, funnel.instances)) for rule, count in funnel.voided_by.items()]
    table = [_table(("By", "#Instances", "#Of all"), rows)] if rows else []
    return [tag("h3", "Voided"), tag("p.quiet", f"At any step: {rules}."), *table]


def _refused(refused: dict[str, int]) -> Html:
    rows = [(reason, REFUSALS[reason], count) for reason, count in refused.items()]
    content = _table(("Reason", "Meaning", "#Triggers"), rows) if rows else tag("p.quiet", "None.")
    return tag("section", tag("h2", "Triggers that started nothing"), tag("div.tables", content))
