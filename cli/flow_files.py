"""Finds and reads the flow files that a command line names."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from genjin import limits
from genjin.check import InvalidFlow, LoadedFlow, Problem, load_flows
from genjin.check.loading import read_document
from genjin.errors import NotFound
from genjin.language.outline import Outline
from genjin.language.problems import InvalidFile
from genjin.language.yamlfile import decode

DEFAULT_FOLDER = Path("flows")

_SUFFIXES = (".yaml", ".yml")


def is_flow_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.stem.lower().endswith(".test")


def find_flow_files(paths: Sequence[Path]) -> list[Path]:
    """Each file named, and the flows in each folder and below it. Flow tests and hidden files are left out."""
    found: dict[Path, Path] = {}
    for path in paths or [DEFAULT_FOLDER]:
        if not path.exists():
            raise NotFound(f"{path} does not exist: name a flow file or a folder, or run `genjin init`")
        if path.is_dir():
            visible = (file for file in path.rglob("*") if not any(p[0] == "." for p in file.relative_to(path).parts))
            files = sorted(file for file in visible if is_flow_file(file) and file.is_file())
        else:
            files = [] if path.stem.lower().endswith(".test") else [path]
        found |= {file.resolve(): file for file in files}
    if not found:
        named = ", ".join(map(str, paths or [DEFAULT_FOLDER]))
        raise NotFound(f"there is no flow in {named}: a flow is a *.yaml file, and *.test.yaml is for `genjin test`")
    return list(found.values())


def read_flow_text(path: Path) -> str:
    with path.open("rb") as file:
        raw = file.read(limits.FLOW_BYTES + 1)
    if len(raw) > limits.FLOW_BYTES:
        raise InvalidFlow(
            [Problem(str(path), 1, f"the file is over the limit of {limits.describe_size(limits.FLOW_BYTES)}")]
        )
    return decode(raw, file=str(path))


def load_flow_files(files: Sequence[Path]) -> list[LoadedFlow]:
    """Check the files with no server. A flow that they call is looked for among them, and then beside them."""
    texts: dict[str, str] = {}
    problems: list[Problem] = []
    for file in files:
        try:
            texts[str(file)] = read_flow_text(file)
        except InvalidFile as error:
            problems += error.problems
    try:
        loaded = load_flows(texts | called_neighbours(texts), others={})
    except InvalidFlow as error:
        raise InvalidFlow([*problems, *error.problems]) from None
    if problems:
        raise InvalidFlow(problems)
    return [each for each in loaded if each.file in texts]


def called_neighbours(texts: dict[str, str]) -> dict[str, str]:
    """The text of each flow that these files call, and that lies in the folder of one of them."""
    if not any("call" in text for text in texts.values()):
        return {}
    given = _outlines(map(Path, texts))
    wanted = [name for _, outline in given.values() for _, name in outline.calls() if name not in given]
    folders = dict.fromkeys(Path(file).parent for file in texts) if wanted else {}
    beside = _outlines(file for folder in folders for file in sorted(folder.iterdir()) if is_flow_file(file))
    found = {}
    for name in wanted:
        if name not in given and name in beside:
            file, outline = given[name] = beside[name]
            found[str(file)] = read_flow_text(file)
            wanted += [called for _, called in outline.calls()]
    return found


def _outlines(files: Iterable[Path]) -> dict[str, tuple[Path, Outline]]:
    found: dict[str, tuple[Path, Outline]] = {}
    for file in files:
        # A flow that cannot be read is known by its file's name. Its problems are reported only if it is called.
        outline = Outline({"flow": file.stem})
        with suppress(InvalidFile, OSError):
            outline = Outline(read_document(read_flow_text(file), file=str(file)).value)
        found.setdefault(outline.name, (file, outline))
    return found
