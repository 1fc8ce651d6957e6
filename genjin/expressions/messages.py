"""Rewords the CEL library's messages for the author of a flow."""

import difflib
import re

from genjin import limits
from genjin.expressions.roots import ROOTS

_STATUS = re.compile(r"^(?:[A-Z_]{4,}: )+|(?: \[[A-Z_]+\])+$")
_AT_RUN_TIME = re.compile(r"No matching overloads found : (?:\((?P<on>.*)\)\.)?(?P<call>[^(]*)\((?P<types>.*)\)")
_WHEN_COMPILED = re.compile(r"no matching overload for '(?P<call>.*)' applied to '(?:(?P<on>.*)\.)?\((?P<types>.*)\)'")
_WITHOUT_TYPES = re.compile(r"No matching overloads found(?: : )?(?P<call>\S*)")
_UNDECLARED = re.compile(r"undeclared reference to '([^']*)'")
_FUNCTIONS = (
    "time span at strftime default anniversary size int double string contains startsWith endsWith matches "
    "exists all filter map"
)
_WORDS = {
    "int": "a whole number",
    "uint": "a whole number",
    "double": "a decimal",
    "string": "text",
    "bool": "true or false",
    "null": "null",
    "timestamp": "a time",
    "duration": "a duration",
    "list": "a list",
    "map": "a map",
    "dyn": "a value",
}
_TYPE = re.compile(rf"\b({'|'.join(_WORDS)})(?:64|_type)?\b")
_CALLS = {
    "_field": "reading a field",
    "_field_of": "reading a field",
    "_ordered": "a loop",
    "_loop": "a loop",
    "_?_:_": "? :",
    "@in": "in",
}
_PYTHON_TYPES = {bool: "bool", int: "int", float: "double", str: "string", list: "list"}

NOT_TRUE_OR_FALSE = "&&, ||, ! and ? : need true or false: write a comparison, such as x == true"
ORDERED_BY_LETTER = "text, which is ordered by letter and not by amount"
TOO_MANY_ITEMS = f"its loops reach the limit of {limits.EXPRESSION_LOOP_ITEMS:,} items"


def type_in_words(name: str) -> str:
    return _WORDS.get(name, name)


def no_such_field(holder_name: str, holder: object, key: object) -> str:
    kind = _WORDS[_PYTHON_TYPES.get(type(holder), "dyn")]
    problem = f"{holder_name} is {kind}, so it has no {'item' if isinstance(key, int) else 'field'} {str(key)[:60]}"
    if isinstance(holder, str):
        return f"{problem}: write responseType: json on the request, if this is a reply that holds JSON"
    return f"{problem}: write size(x) for its length, or x[0] for an item" if isinstance(holder, list) else problem


def explain_failure(message: str) -> str:
    message = _STATUS.sub("", message.strip().partition("\n")[0])
    if found := _AT_RUN_TIME.search(message) or _WHEN_COMPILED.search(message):
        types = re.sub(r"[(<][^()<>]*[)>]", "", f"{found['on'] or ''} {found['types']}")
        return _wrong_types(found["call"].strip(), _TYPE.findall(types.lower()))
    if found := _WITHOUT_TYPES.search(message):
        return _wrong_types(found["call"], [])
    if found := _UNDECLARED.search(message):
        name = found[1]
        if close := difflib.get_close_matches(name, [*ROOTS, *_FUNCTIONS.split()], 1, 0.7):
            return f"{name} is not a known name: did you mean {close[0]}?"
        return f"{name} is not a known name or function: write '{name}' for text, or ctx.{name} for a value"
    if "Iteration budget" in message:
        return TOO_MANY_ITEMS
    if "recursion limit" in message:
        return "it is nested over the limit of 32 levels: split it with a set step"
    if "string to duration" in message.lower():
        return "duration() takes nothing longer than hours: write span('3d')"
    return message.replace("'<EOF>'", "at the end,").replace("Syntax error:", "it is not valid CEL,")


def _wrong_types(call: str, types: list[str]) -> str:
    # A loop's second argument is its number, which the author did not write.
    types = types[:1] if call == "_loop" else types
    kinds = set(types)
    if call == "@in":
        return (
            "in needs a list or a map on its right, and a single value on its left: "
            "write default(x, []) where the list may be null, or x.contains(y) to search text"
        )
    if not types and not call.isalnum():
        return NOT_TRUE_OR_FALSE
    if "double" in kinds and kinds & {"int", "uint"}:
        return "whole numbers and decimals do not mix: write double(x) for the whole number, as in double(x) * 0.9"
    name = _CALLS.get(call) or (f"{call}()" if call.isalnum() else call.strip("_"))
    problem = f"{name} does not work on {' and '.join(_WORDS[kind] for kind in types) or 'these values'}"
    if "null" in kinds:
        return f"{problem}: test for it first, as in x != null && ..."
    if "string" in kinds and kinds & {"timestamp", "duration"}:
        return f"{problem}: write time(x) to read a time, or span(x) to read a duration"
    if "string" in kinds and kinds & {"int", "uint", "double"}:
        return f"{problem}: write string(x) to make text, or double(x) to make a number"
    return problem
