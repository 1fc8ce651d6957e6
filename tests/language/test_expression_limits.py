"""An expression's memory and time are bounded. Each one runs in a child process that cannot exhaust the machine."""

import json
import subprocess
import sys

import pytest

CHILD = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (768 * 2**20, 768 * 2**20))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
from genjin.check import load_flow
from genjin.errors import InvalidInput
from genjin.expressions import Scope, render
text, ctx = json.load(sys.stdin)
try:
    if ctx is None:
        load_flow(text, file="f", others={})
    else:
        print(json.dumps(render(text, Scope(ctx=ctx, trigger={}, started_at=0, now=0, zone="UTC"))))
except InvalidInput as error:
    print(json.dumps({"refused": str(error)}))
"""

CTX = {
    "template": "{n}" * 40_000,
    "name": "x" * 120_000,
    "numbers": list(range(9_000)),
    "prices": {str(number): number for number in range(9_000)},
    "seed": [1, 2, 3, 4],
}
DOUBLING = ".map(x, x + x + x + x)" * 14

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")


def in_a_child(text, ctx=CTX):
    child = subprocess.run(
        [sys.executable, "-c", CHILD], input=json.dumps([text, ctx]), capture_output=True, text=True, check=False
    )
    assert child.returncode == 0, child.stderr[-500:]
    return json.loads(child.stdout)


BOMBS = {
    "lists that double": f"size([ctx.seed]{DOUBLING})",
    "texts that double": f"size([ctx.name]{DOUBLING})",
    "lists that share their items": "size([ctx.seed]" + ".map(x, [x, x, x, x, x, x])" * 12 + ")",
    "an error that || would hide": f"size([ctx.seed]{DOUBLING}) > 0 || true",
    "replace": "ctx.template.replace('{n}', ctx.name)",
    "replace as a function's argument": "size(ctx.template.replace('', ctx.name))",
    "join": "size(ctx.template.split('').join(ctx.name))",
    "quote": "size(" + "strings.quote(" * 14 + "ctx.name.replace('x', '\"')" + ")" * 15,
    "format": "size(" + "'%x'.format([" * 9 + "ctx.name.replace('x', 'xxxxxxxxxxxxxxxxxxxx')" + "])" * 9 + ")",
    "strftime": "ctx.numbers.all(n, strftime(now, ctx.template.replace('{n}', '%250Y')) != '')",
    "a large value in every item": "size(ctx.numbers.map(n, ctx.name + 'a'))",
    "a large value many times over": "size([" + "ctx.name + 'a', " * 7_000 + "1])",
    "a slow search": "ctx.numbers.exists(n, ctx.name.contains(ctx.name.substring(60000) + 'y'))",
    "a slow pattern": r"ctx.numbers.exists(n, 'a'.matches('\\pL{100}' + string(n)))",
    "a slow comparison": "ctx.numbers.all(n, ctx.prices == ctx.prices)",
}


@pytest.mark.parametrize("name", BOMBS)
def test_an_expression_that_needs_too_much_is_refused(name):
    assert "limit of" in in_a_child("${{ " + BOMBS[name] + " }}")["refused"]


@pytest.mark.parametrize("text", ["${{ ctx.name }} " * 10_000, ["${{ ctx.numbers }}"] * 10_000], ids=["text", "list"])
def test_many_inserts_share_one_limit(text):
    assert "limit of 1 MiB" in in_a_child(text)["refused"]


def test_check_refuses_a_file_full_of_constant_bombs_at_the_first():
    values = {f"n{number}": "${{ " + f"[[1, 2, 3, {number}]]{DOUBLING}" + " }}" for number in range(400)}
    refused = in_a_child(json.dumps({"steps": [{"id": "a", "set": values}]}), None)["refused"]
    assert refused.count("limit of") == 1


def test_long_loops_and_large_values_are_within_the_limit():
    sources = [
        "size(ctx.numbers.map(n, n * 2))",
        "size(ctx.numbers.filter(n, ctx.prices[string(n)] == n))",
        "size(ctx.template.replace('{n}', '小明').replace('小', '大').split('明'))",
    ]
    assert in_a_child(["${{ " + source + " }}" for source in sources]) == [9_000, 9_000, 40_001]
