import re
import time
from contextlib import suppress
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.wecom import errcodes
from console.language import (
    ENGINE_CATALOGUE,
    choose_language,
    console_catalogues,
    in_language,
    read_catalogue,
    translations,
)
from console.sentences.console_strings import console_strings
from console.sentences.engine_strings import templates_in
from console.sentences.matching import PLACEHOLDER, Template
from console.sentences.missing import missing_from_the_console, missing_from_the_engine, untranslated
from engine.wording import in_timeline
from genjin.check import InvalidFlow, load_flow
from genjin.errors import InvalidInput
from genjin.language.diff import diff_flows
from genjin.language.graph import graph_of
from genjin.lists.roster import read_roster
from genjin.machine.messages import REASONS
from genjin.machine.trace import describe
from genjin.simulator.suite import read_cases
from genjin.simulator.timeline import timeline
from tests.insight.test_roster import COLUMNS
from tests.language.samples import EVERY_KIND, load
from tests.language.test_check import MISTAKES

ROOT = Path(__file__).parents[2]
ZONE = ZoneInfo("Asia/Shanghai")
HOW = "`python -m console.sentences` prints these as entries to fill in"
CHINESE = re.compile(r"[\u4e00-\u9fff]")
QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|`[^`]*`|(?<!\w)'[^']*'|「[^」]*」|\$\{\{.*?\}\}""")
# Names and expressions are copied, so English is told by its small words.
ENGLISH = re.compile(
    r"(?<![\w.-])(a|an|the|is|are|was|has|have|to|of|and|or|not|no|it|its|for|by|from|write|should|than) [A-Za-z]+"
)


def zh(sentence):
    return in_language(sentence, "zh")


def left_in_english(sentences):
    translated = [zh(sentence) for sentence in set(sentences)]
    return sorted(text for text in translated if not CHINESE.search(text) or ENGLISH.search(QUOTED.sub("#", text)))


def test_every_string_of_the_console_has_chinese():
    assert [message.id for message in missing_from_the_console() if message.id] == [], HOW


def test_every_sentence_of_the_engine_has_chinese():
    assert [message.id for message in missing_from_the_engine() if message.id] == [], HOW


def test_a_string_with_no_chinese_is_found(tmp_path):
    (tmp_path / "page.html").write_text('{{ _("Done") }} {{ _("Empty") }} {% trans %}\n  A new\n  one\n{% endtrans %}')
    (tmp_path / "page.py").write_text('translatable("In a table")\nngettext("%(num)s day", "%(num)s days", 2)')
    catalogue = tmp_path / "zh.po"
    catalogue.write_text('msgid "Done"\nmsgstr "完成"\n\nmsgid "Empty"\nmsgstr ""\n', encoding="utf-8")
    missing = {message.id for message in untranslated(console_strings(tmp_path), [catalogue]) if message.id}
    assert missing == {"Empty", "A new one", "In a table", ("%(num)s day", "%(num)s days")}


def test_the_consoles_translations_have_the_placeholders_of_their_sources():
    def placeholders(text):
        return set(re.findall(r"%\(\w+\)[a-z]|(?<![{$])\{\w+\}", text))

    differing = []
    for message in (message for path in console_catalogues() for message in read_catalogue(path) if message.id):
        english, chinese = (message.id[1], message.string[0]) if message.pluralizable else (message.id, message.string)
        if placeholders(english) != placeholders(chinese):
            differing.append((english, chinese))
    assert differing == []


def test_the_engines_translations_have_the_placeholders_of_their_sources():
    def names(text):
        return {found["name"] for found in PLACEHOLDER.finditer(text)}

    messages = [message for message in read_catalogue(ENGINE_CATALOGUE) if message.id]
    assert [message.id for message in messages if names(message.id) != names(message.string)] == []


def test_each_template_is_recognised_as_itself():
    """A slighter template could otherwise hide it, or a stray bracket could keep it from ever matching."""
    wrong = []
    for message in read_catalogue(ENGINE_CATALOGUE):
        if message.id and message.id != message.string and CHINESE.search(message.string):
            english, chinese = (PLACEHOLDER.sub(r"X_\g<name>", text) for text in (message.id, message.string))
            if zh(english) != chinese and not Template(message.id, message.string).only_joins:
                wrong.append((english, zh(english)))
    assert wrong == []


@pytest.mark.parametrize(
    ("switch", "header", "language"),
    [
        (None, "zh-CN,zh;q=0.9,en;q=0.8", "zh"),
        (None, "en-GB,en;q=0.9,zh;q=0.8", "en"),
        (None, "ru, zh-TW;q=0.2, EN;q=0.7", "en"),
        (None, "en;q=0, fr", "zh"),
        (None, "en;q=high,;;,", "zh"),
        (None, None, "zh"),
        ("en", "zh-CN", "en"),
        ("klingon", "en", "en"),
    ],
)
def test_the_switch_comes_before_the_browsers_language(switch, header, language):
    assert choose_language(switch, header) == language


def test_english_is_left_as_it_is():
    assert in_language("the flow is paused", "en") == translations("en").gettext("the flow is paused")


def test_templates_are_read_from_the_source():
    source = '''
_ADVICE = "write a number"
def check(line, late):
    """A docstring is not a sentence."""
    log.info("nor is a log line")
    if line == "nor a comparison":
        raise InvalidInput(f"{line['text']!r} is not {'late' if late else 'early'}: {_ADVICE}")
    return "it ended" + (f", but {line.reason}{more}" if late else "")
'''
    assert templates_in(source) == [
        "write a number",
        "{text} is not late",
        "{text} is not early",
        "it ended, but {reason}",
        "it ended",
    ]
    assert templates_in(source, only_errors=True) == ["{text} is not late", "write a number", "{text} is not early"]


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        (
            "completed: it reached the end, but the message of offer did not arrive: the customer has opted out",
            "已完成：流程已走完，但步骤 offer 的消息没有送达：客户已退订",
        ),
        ("expired: no order.paid within 1d12h", "已过期：1 天 12 小时内没有发生 order.paid"),
        ("ctx.replied == false is true (ctx.replied=false)", "条件 ctx.replied == false 成立（ctx.replied=false）"),
        ("text: the text is empty", "text：文本是空的"),
        ("write one of json, text, error", "可选：json, text, error"),
        ("line 3: name is empty\nline 4: the same as line 3", "第 3 行：name 不能为空\n第 4 行：与第 3 行重复"),
        ("Nothing that genjin says, at all", "Nothing that genjin says, at all"),
    ],
)
def test_a_sentence_is_translated_with_its_parts(english, chinese):
    assert zh(english) == chinese


ENGINE_PHRASES = [message.id for message in read_catalogue(ENGINE_CATALOGUE) if message.id]
AWKWARD_TEXT = st.lists(
    st.sampled_from(ENGINE_PHRASES) | st.sampled_from([*"()[]{}\"'`\\", ": ", "; ", ", ", " ", "你好"]), max_size=5
).map("".join)


@given(AWKWARD_TEXT)
def test_a_customers_text_stays_as_it_is_even_if_it_reads_like_the_engine(text):
    line = {"kind": "attempt", "action": "sendText", "with": {"text": text}, "attempt": 1}
    english = describe(line, ZONE)
    values = english.removeprefix("sendText (").removesuffix("): accepted")
    assert zh(english).replace("（", " (", 1).startswith(f"sendText ({values}")
    assert zh(english).endswith("：已受理")


@given(AWKWARD_TEXT)
def test_an_operators_reason_stays_as_it_is(reason):
    assert zh(f"cancelled: cancelled by li: {reason}") == f"已取消：被 li 取消：{reason}"


@pytest.mark.parametrize(
    "piece", ["a, ", "the flow is paused; ", "x: y and z or ", "cancelled by a: ", "(", '"', " '", "`", '"\\']
)
def test_a_huge_sentence_takes_bounded_time(piece):
    zh("the flow is paused")
    began = time.process_time()
    zh(piece * (60_000 // len(piece)))
    assert time.process_time() - began < 1


def mistakes_in(text):
    try:
        load(text)
    except InvalidFlow as error:
        return [part for problem in error.problems for part in (problem.message, problem.fix) if part]
    return []


def test_no_mistake_that_check_finds_is_left_in_english():
    sentences = [sentence for text in MISTAKES.values() for sentence in mistakes_in(text)]
    assert len(set(sentences)) > len(MISTAKES)
    assert left_in_english(sentences) == []


@pytest.mark.parametrize("wrong", ["", "[]", "{}", "-1", "true", "'x y'", "[1, {a: 2}]", "'", "{", ": :", "@"])
def test_no_wrong_value_in_a_flow_is_explained_in_english(wrong):
    values = re.finditer(r"(?<=: )[^\s{\[\"][^,}\n]*", EVERY_KIND)
    texts = [EVERY_KIND[: value.start()] + wrong + EVERY_KIND[value.end() :] for value in list(values)[::2]]
    sentences = [sentence for text in texts for sentence in mistakes_in(text)]
    assert sentences
    assert left_in_english(sentences) == []


def test_no_line_of_the_examples_simulations_is_left_in_english():
    sentences = []
    for file in [*ROOT.glob("examples/*.test.yaml"), *ROOT.glob("tests/core/scenarios/**/*.test.yaml")]:
        for case in read_cases(str(file), lambda path: Path(path).read_text(encoding="utf-8")):
            record = case.play()
            sentences += [line["text"] for line in timeline(record, case.test.starts_at, ZONE)]
            sentences += [in_timeline(line | {"version": 1}, ZONE) for line in record.timeline]
    assert len(set(sentences)) > 200
    assert left_in_english(sentences) == []


@pytest.mark.parametrize("kind", ["withdrawn", "skipped"])
def test_no_reason_for_a_message_is_left_in_english(kind):
    for reason in REASONS:
        line = {"kind": kind, "action": "发送", "reason": reason}
        assert not re.search("[A-Za-z]", zh(describe(line, ZONE)))


def test_no_difference_or_label_of_a_graph_is_left_in_english():
    files = [path for path in ROOT.glob("examples/*.yaml") if ".test." not in path.name]
    flows = [load(EVERY_KIND)]
    for path in files:
        with suppress(InvalidFlow):
            flows.append(load_flow(path.read_text(encoding="utf-8"), file=path.name, others={}))
    assert len(flows) > 5
    assert left_in_english(str(change) for flow in flows[1:] for change in diff_flows(flows[0], flow)) == []
    assert left_in_english(str(change) for flow in flows[1:] for change in diff_flows(flow, flows[0])) == []
    graphs = [graph_of(flow) for flow in flows]
    labels = [line for graph in graphs for node in graph.nodes for line in node.lines[1:]]
    labels += [edge.label for graph in graphs for edge in graph.edges if edge.kind != "branch"]
    assert left_in_english(label for label in labels if " " in label) == []


def test_no_error_of_wecom_is_left_in_english():
    codes = [*errcodes.RETRYABLE, *errcodes.PERMANENT, *errcodes.NEEDS_ADMIN, 1]
    errors = [errcodes.error_of(code, hint="from ip: 192.0.2.1", about="2 recipients") for code in codes]
    lines = [
        {"kind": "attempt", "action": "tag", "attempt": 2, "error": {"kind": e.kind, "code": e.code, "message": str(e)}}
        for e in errors
    ]
    assert left_in_english(describe(line, ZONE) for line in lines) == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "customerId,name",
        "name\n张三",
        "customerId,name,name\nc1,a,b",
        "customerId,name\nc1,a,b",
        "customerId,name\nc1,a\nc1,b",
        "customerId,name\n1.2E+15,a\nc1 c2,b\n,c\n#N/A,d",
        "customerId,spent,blocked\nc1,many,no\nc2,1.234,perhaps",
        "customerId,visit\nc1,45000\nc2,03/04/2027\nc3,2027-02-30\nc4,soon\nc5,0001-01-01",
        'customerId,name\nc1,"a"b"',
    ],
)
def test_no_mistake_in_a_list_is_left_in_english(text):
    with pytest.raises(InvalidInput) as refusal:
        read_roster(text, COLUMNS)
    assert left_in_english(str(refusal.value).splitlines()) == []
