"""CEL's own messages, put in a flow author's words."""

import difflib
import re

from genjin.expressions.roots import ROOTS

_STATUS = re.compile(r"^(?:[A-Z_]{4,}: )+|(?: \[[A-Z_]+\])+$")
_AT_RUN_TIME = re.compile(r"No matching overloads found : (?:\((?P<on>.*)\)\.)?(?P<call>[^(]*)\((?P<types>.*)\)")
_WHEN_COMPILED = re.compile(r"no matching overload for '(?P<call>.*)' applied to '(?:(?P<on>.*)\.)?\((?P<types>.*)\)'")
_UNDECLARED = re.compile(r"undeclared reference to '([^']*)'")
_FUNCTIONS = "time span at strftime size int double string contains startsWith endsWith matches exists all filter map"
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
_CALLS = {"_field": "reading a field", "_ordered": "a loop", "_?_:_": "? :", "@in": "in"}


def type_in_words(name: str) -> str:
    return _WORDS.get(name, name)


def explain_failure(message: str) -> str:
    message = _STATUS.sub("", message.strip().partition("\n")[0])
    if found := _AT_RUN_TIME.search(message) or _WHEN_COMPILED.search(message):
        types = re.sub(r"[(<][^()<>]*[)>]", "", f"{found['on'] or ''} {found['types']}")
        return _wrong_types(found["call"].strip(), _TYPE.findall(types.lower()))
    if "No matching overloads" in message:
        return "&&, ||, ! and ? : need true or false: write a comparison, such as x == true"
    if found := _UNDECLARED.search(message):
        name = found[1]
        if close := difflib.get_close_matches(name, [*ROOTS, *_FUNCTIONS.split()], 1, 0.7):
            return f"{name} is not a known name: did you mean {close[0]}?"
        return f"{name} is not a known name or function: write '{name}' for text, or ctx.{name} for a value"
    if "Iteration budget" in message:
        return "its loops pass the limit of 10,000 items"
    if "recursion limit" in message:
        return "it is nested over the limit of 32 levels: split it with a set step"
    if "string to duration" in message.lower():
        return "duration() takes nothing longer than hours: write span('3d')"
    return message.replace("'<EOF>'", "at the end,").replace("Syntax error:", "it is not valid CEL,")


def _wrong_types(call: str, types: list[str]) -> str:
    kinds = set(types)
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
