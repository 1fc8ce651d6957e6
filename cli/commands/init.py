"""Start a project: settings, an example flow with its test, and a schema for editors.

A file that exists is left as it is.
"""

import shlex
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from cli.output import note, say
from genjin.language.schema import flow_schema_text

# A real .gitignore among the templates would be obeyed when the package is built.
_TEMPLATES = {
    "genjin.toml": "genjin.toml",
    "flows/new-customer.yaml": "flows/new-customer.yaml",
    "flows/new-customer.test.yaml": "flows/new-customer.test.yaml",
    ".gitignore": "gitignore",
}
_FILE_WITH_SECRETS = "genjin.toml"


def command(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Default: this folder.")] = Path()) -> None:
    templates = resources.files("cli") / "templates"
    contents = {name: templates.joinpath(source).read_bytes() for name, source in _TEMPLATES.items()}
    for name, content in (contents | {"flow.schema.json": flow_schema_text().encode()}).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.touch(0o600 if name == _FILE_WITH_SECRETS else 0o666, exist_ok=False)
        except FileExistsError:
            say(f"kept     {path}")
        else:
            path.write_bytes(content)
            say(f"created  {path}")
    ignored = (folder / ".gitignore").read_bytes()
    if missing := [name for name in (".genjin", _FILE_WITH_SECRETS) if name.encode() not in ignored]:
        note(f"Add {' and '.join(missing)} to .gitignore, to keep secrets out of git.")
    enter = "" if folder.resolve() == Path.cwd() else f"  cd {shlex.quote(str(folder))}\n"
    say(f"\nNext:\n{enter}  genjin test flows\n  genjin dev")
