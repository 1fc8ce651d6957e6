"""The `genjin` command: finds the file of the command asked for, and turns what goes wrong into one message."""

import ast
import gc
import importlib
import inspect
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cli import commands
from cli.output import print_error
from engine.failures import describe_failure

_INTERRUPTED = 130
_PLAIN: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}


def command_files() -> dict[str, Path]:
    return {file.stem.replace("_", "-"): file for file in sorted(Path(commands.__file__).parent.glob("[a-z]*.py"))}


class _CommandFiles(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._files = command_files()
        # Typer takes its "did you mean" from these names.
        self.commands = dict.fromkeys(self._files, self)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self._files:
            return None
        module = importlib.import_module(f"{commands.__name__}.{self._files[cmd_name].stem}")
        holder = typer.Typer(**_PLAIN)
        if isinstance(module.command, typer.Typer):
            holder.add_typer(module.command, name=cmd_name, help=module.__doc__, no_args_is_help=True)
        else:
            holder.command(cmd_name, help=inspect.getdoc(module.command) or module.__doc__)(module.command)
        return typer.main.get_group(holder).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _summary(file)) for name, file in self._files.items()])


def _summary(file: Path) -> str:
    """The file is parsed and not imported, so that `--help` does not wait for Temporal's SDK to load."""
    return (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"genjin {version('genjin')}")
        raise typer.Exit


app = typer.Typer(
    cls=_CommandFiles, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}, **_PLAIN
)


@app.callback()
def _genjin(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Durable WeCom customer flows and CRM automation on Temporal. New here? Try `genjin demo`."""


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        try:
            typer.main.get_command(app).main(arguments, prog_name="genjin")
        finally:
            sys.stdout.flush()
    except SystemExit as ended:
        return int(ended.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("GENJIN_TRACEBACK"):
            raise
        print_error(describe_failure(error))
        return 1
    return 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Most of a short command is importing, which makes many objects and little garbage.
    gc.set_threshold(50_000)
    status = run(sys.argv[1:])
    if sys.argv[1:2] == ["worker"]:
        # A custom action's libraries may have work to do at exit.
        sys.exit(status)
    # Everything is closed and printed by now, and an ordinary exit would wait half a second for PyMongo's threads.
    sys.stderr.flush()
    os._exit(status)
