import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from cli.main import run


@dataclass
class Ran:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def genjin(*arguments, status=0):
    """Run a command in this process, which saves its imports. Call it from a thread where a loop is running."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        ended = run([str(argument) for argument in arguments])
    assert ended == status, f"genjin {arguments} ended with {ended}:\n{out.getvalue()}{err.getvalue()}"
    return Ran(out.getvalue(), err.getvalue())
