"""One file per command: `dead_letters.py` is `genjin dead-letters`.

A file defines `command`, a function with Typer's annotations or a `typer.Typer` of subcommands. Its docstring is
the command's help, and the first line of that is what `genjin --help` lists. A file is imported only when its
command runs. A command fails by raising a `GenjinError`, or `typer.Exit(1)` if it has already said why.
"""
