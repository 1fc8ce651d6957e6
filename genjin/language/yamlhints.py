"""Names the typo behind a YAML error. The parser's own message often points a line away from it."""

import re

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from genjin.language.problems import Problem

Typo = tuple[str, str]
"""What is wrong, and the fix."""

_COLON = ("a full-width colon (：) follows the key", "write a plain colon and a space")
_COMMA = ("a full-width comma (，) separates the items", "write a plain comma")
_SPACE = ("a full-width or non-breaking space stands where YAML needs a plain one", "write plain spaces")
_TAB = ("a tab stands where YAML needs spaces", "write spaces")
_NO_SPACE = ("no space follows the colon", "write a space after it")
_TYPOS = (
    (re.compile(r"^[ -]*(\w+:)? *[\u3000\u00a0]"), _SPACE),
    (re.compile(r"^[ \t-]*[A-Za-z]\w* ?："), _COLON),
    (re.compile(r"^[^\"'#]*[{,] *[A-Za-z]\w* ?："), _COLON),
    (re.compile(r"^[ -]*(\w+:)? *\t"), _TAB),
    (re.compile(r"^[ -]*[A-Za-z]\w*:(?!//)\S"), _NO_SPACE),
    (re.compile(r"^[^#{]*\{.*， *[A-Za-z]\w*: "), _COMMA),
)
_NEEDS_QUOTES = (
    (re.compile(r"^[^\"'#]*[{\[][^\"'#]*\$\{\{"), "${{ }} inside { } or [ ] needs quotes"),
    (re.compile(r"^[ -]*\w+: +[!&*@`%]"), "YAML gives the value's first character a meaning of its own"),
    (re.compile(r"^[ -]*\w+: +[^\"'{\[ ].*: "), "the value holds a colon and a space, which YAML reads as a key"),
    (re.compile(r"^[ -]*\w+: +('[^']*'|\"[^\"]*\") *[^ #]"), "the value goes on after its closing quote"),
)
_LONGEST_SEARCHED = 500
_NOT_A_COMMENT = re.compile(r" #(\d|\$\{\{)")


def find_typo(line: str) -> Typo | None:
    return next((typo for pattern, typo in _TYPOS if pattern.search(line[:_LONGEST_SEARCHED])), None)


def misplaced_character(text: str, *, key: bool) -> Typo | None:
    """Find a typo that is still valid YAML, in an unquoted key or in an unquoted item of `[ ]`."""
    if not key:
        return _COMMA if re.fullmatch(r"[A-Za-z][\w.]*([，、] *[A-Za-z][\w.]*)+", text, re.ASCII) else None
    if text.startswith(("\u3000", "\u00a0")):
        return _SPACE
    if re.match(r"[A-Za-z]\w*:[^/]", text):
        return _NO_SPACE
    return _COLON if "：" in text else None


def cut_by_comment(text: str, end: int) -> Typo | None:
    """Whether the unquoted text that stops at `end` was meant to go on, as in `order #12 is paid`."""
    if _NOT_A_COMMENT.match(text, end):
        return "YAML drops the rest of the line from the # on", "put quotes around the text, or a space after the #"
    return None


def syntax_problems(error: Exception, text: str, file: str) -> list[Problem]:
    if isinstance(error, ReaderError):
        line = text.count("\n", 0, error.position) + 1
        return [Problem(file, line, f"the control character U+{error.character:04X} is not allowed", "delete it")]
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        return [Problem(file, 1, f"this is not valid YAML ({str(error)[:100]})")]
    lines = text.split("\n")
    last = min(error.problem_mark.line, len(lines) - 1)
    opened = min(error.context_mark.line, last) if error.context_mark else last
    if "'\\t'" in str(error.problem):
        return [Problem(file, last + 1, *_TAB), *_all_typos(lines, file)]
    near = [number for number in range(last, -1, -1) if lines[number].strip()][:2]
    if any(find_typo(lines[number]) for number in (opened, *near)):
        return [Problem(file, opened + 1, *typo) for typo in [find_typo(lines[opened])] if typo] + _all_typos(
            lines, file
        )
    for pattern, cause in _NEEDS_QUOTES:
        if pattern.search(lines[last][:_LONGEST_SEARCHED]):
            return [Problem(file, last + 1, cause, "put quotes around the whole value")]
    if "quoted scalar" in str(error.context) and "escape" not in str(error.problem):
        return [Problem(file, opened + 1, "a quote is never closed", "write its closing quote")]
    if "escape" in str(error.problem):
        return [Problem(file, last + 1, "inside double quotes a backslash starts an escape", "write single quotes")]
    fix = f"close the bracket opened on line {opened + 1}" if "flow" in str(error.context) else "check the indentation"
    return [Problem(file, last + 1, f"this is not valid YAML ({error.problem})", fix)]


def _all_typos(lines: list[str], file: str) -> list[Problem]:
    """Every typo in the file, except in the lines of a `|` or `>` text."""
    problems = []
    text_indent = None
    for number, line in enumerate(lines, 1):
        indent = len(line) - len(line.lstrip(" -"))
        if text_indent is not None and (indent > text_indent or not line.strip()):
            continue
        text_indent = indent if re.search(r": [|>][+-]?\d? *$", line[:_LONGEST_SEARCHED]) else None
        if typo := find_typo(line):
            problems.append(Problem(file, number, *typo))
    return problems
