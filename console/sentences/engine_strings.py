"""Reads the templates of the engine's sentences from its source: `f"no flow {name}"` gives `no flow {name}`."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import product
from pathlib import Path

from babel.messages.catalog import Message

from console.sentences.matching import PLACEHOLDER
from genjin.language.outline import leaves
from genjin.language.problems import split_advice
from genjin.language.schema import flow_schema

_ROOT = Path(__file__).parents[2]
_SOURCES = ("genjin", "engine", "activities", "adapters", "workflows", "console")
_ONLY_FOR_ENGINEERS = (
    # Start-up, settings and the commands that have no page.
    "*settings*.py",
    "adapters/crm/diagnosis.py",
    "*plugins.py",
    "adapters/api_tokens.py",
    "adapters/background.py",
    "adapters/logs.py",
    "adapters/wecom/callbacks.py",
    "adapters/wecom/crypto.py",
    "adapters/wecom/xml_fields.py",
    "engine/operations/links.py",
    "engine/operations/recover.py",
    "engine/operations/reseal.py",
    "engine/operations/tokens.py",
    "engine/reports/doctor.py",
    "engine/reports/metrics.py",
    "engine/reports/replay.py",
    "engine/reports/server_checks.py",
    "engine/runtime/reconciler.py",
    "genjin/simulator/verdict.py",
    # Temporal's UI.
    "workflows/display.py",
)
_CALLS_WITHOUT_SENTENCES = re.compile(
    r"(re|log|logger|\w+\.logger)\.\w+|.*\.(strftime|startswith|endswith|removeprefix|removesuffix|partition|split)"
    r"|_|.*gettext|omitted_if_none|TypeError|RuntimeError|AssertionError|NotImplementedError"
)
_WORDS = re.compile(r"[A-Za-z]{2}[,:]? | [A-Za-z]{2}")


def engine_strings(root: Path = _ROOT) -> Iterator[Message]:
    for path in sorted(path for source in _SOURCES for path in (root / source).rglob("*.py")):
        file = path.relative_to(root).as_posix()
        if not any(fnmatch(file, pattern) for pattern in _ONLY_FOR_ENGINEERS):
            # The console translates its own strings with gettext, but its errors take the same way as the engine's.
            for template in templates_in(path.read_text(encoding="utf-8"), only_errors=file.startswith("console/")):
                yield Message(template, locations=[(file, 0)])


def templates_in(source: str, *, only_errors: bool = False) -> list[str]:
    module = ast.parse(source)
    constants = {
        node.targets[0].id: node.value
        for node in module.body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and _is_text(node.value)
    }
    found = []
    for text in (text for part in (_errors(module) if only_errors else [module]) for text in _texts(part)):
        for wording in _wordings(text, constants):
            # `check` shows a cause and its fix apart, so each is a template.
            parts = (part for line in wording.splitlines() for part in split_advice(line) if part)
            found += [_with_distinct_names(part.strip()) for part in parts if _WORDS.search(PLACEHOLDER.sub("", part))]
    return list(dict.fromkeys(found))


def _errors(module: ast.Module) -> Iterator[ast.AST]:
    for node in ast.walk(module):
        match node:
            case ast.Raise() | ast.Call(func=ast.Name(id="Problem") | ast.Attribute(attr="problem")):
                yield node


def _texts(node: ast.AST) -> Iterator[ast.expr]:
    """Each whole expression that builds a text for a person."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Assert() | ast.Compare():
            return
        case ast.keyword(arg="description"):
            return
        case ast.Constant(value=str(quoted_type)) if " | " in quoted_type:
            return
        case ast.Call(func=called) if _CALLS_WITHOUT_SENTENCES.fullmatch(ast.unparse(called)):
            return
        case ast.expr() if _is_text(node):
            yield node
            children = list(_inserted_values(node))
        case _:
            children = list(ast.iter_child_nodes(node))
    for child in children:
        yield from _texts(child)


def _is_text(node: ast.expr) -> bool:
    match node:
        case ast.Constant(value=str()) | ast.JoinedStr():
            return True
        case ast.BinOp(left=one, op=ast.Add(), right=other) | ast.IfExp(body=one, orelse=other):
            return _is_text(one) or _is_text(other)
    return False


def _inserted_values(node: ast.expr) -> Iterator[ast.AST]:
    match node:
        case ast.JoinedStr(values=parts):
            for part in parts:
                yield from _inserted_values(part.value if isinstance(part, ast.FormattedValue) else part)
        case ast.BinOp(left=one, right=other) | ast.IfExp(body=one, orelse=other) if _is_text(node):
            yield from _inserted_values(one)
            yield from _inserted_values(other)
        case _ if not _is_text(node):
            yield node


def _wordings(node: ast.expr, constants: dict[str, ast.expr]) -> list[str]:
    """Every way in which the text can read, with a placeholder for each value."""

    def joined(*parts: ast.expr) -> list[str]:
        return ["".join(pieces) for pieces in product(*(_wordings(part, constants) for part in parts))]

    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=parts):
            return joined(*parts)
        case ast.FormattedValue(value=value):
            return joined(value)
        case ast.BinOp(left=left, right=right) if _is_text(node):
            return joined(left, right)
        case ast.IfExp(body=one, orelse=other) if _is_text(node):
            return joined(one) + joined(other)
        case ast.Name(id=name) if name in constants:
            return joined(constants[name])
    return ["{" + (re.sub(r"[^a-z0-9_]", "", _name_of(node).lower()).lstrip("_0123456789") or "value") + "}"]


def _name_of(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(name))) | ast.Constant(value=str(name)):
            return name
        case ast.Call(args=[inner, *_]) | ast.Call(func=inner) | ast.Subscript(value=inner):
            return _name_of(inner)
        case ast.BinOp(left=inner) | ast.BoolOp(values=[inner, *_]) | ast.GeneratorExp(elt=inner):
            return _name_of(inner)
    return "value"


def _with_distinct_names(template: str) -> str:
    """Placeholders that touch become one, since nothing in a sentence would show where the first ends."""
    seen: Counter[str] = Counter()

    def renamed(found: re.Match[str]) -> str:
        name = found["name"]
        seen[name] += 1
        return f"{{{name}{seen[name] if seen[name] > 1 else ''}}}"

    return re.sub(rf"{PLACEHOLDER.pattern}(?:\{{\w+\}})*", renamed, template)


def descriptions() -> Iterator[Message]:
    """What the editor's forms say about each key of a flow, and about each built-in action."""
    for name, text in leaves(flow_schema()):
        if name[-1] == "description" and isinstance(text, str):
            yield from (Message(line, locations=[("flow.schema.json", 0)]) for line in text.splitlines() if line)
