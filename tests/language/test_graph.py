import json
import re

from genjin.language.graph import graph_of, mermaid
from tests.language.samples import EVERY_KIND, load, steps


def test_every_way_out_of_a_step_is_an_edge():
    graph = graph_of(load(EVERY_KIND))
    names = {node.key: node.step or node.kind for node in graph.nodes}
    assert {(names[edge.source], edge.label, names[edge.target]) for edge in graph.edges} == {
        ("start", "", "查询"),
        ("查询", "", "morning"),
        ("查询", "error", "end"),
        ("morning", "", "size"),
        ("size", "when ctx.order.body.total < 10", "end"),
        ("size", "otherwise", "arm"),
        ("arm", "50%", "both"),
        ("arm", "50%", "pay"),
        ("both", "customer", "tell"),
        ("both", "employee", "pause"),
        ("tell", "", "join"),
        ("pause", "", "mark"),
        ("mark", "", "join"),
        ("join", "", "pay"),
        ("pay", "on order.paid", "thanks"),
        ("pay", "timeout 1d", "count"),
        ("count", "", "pay"),
        ("thanks", "", "end"),
    }


def test_an_authors_text_stays_text_in_the_chart():
    name = '"] <img src=x> `a` %%{init}%% #9; $$x$$'
    [line] = [
        line for line in mermaid(load(steps(json.dumps({"id": name, "delay": "1d"})))).split("\n") if "img" in line
    ]
    label = re.fullmatch(r'  n2\("([^"<>`%$]*)<br>delay 1d"\)', line)[1]
    assert re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label) == name
