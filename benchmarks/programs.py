"""The versions of genjin that are measured: this checkout, and the released commit."""

import compileall
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

GENJIN, RELEASED = "genjin", "released"
RELEASED_COMMIT = "0cec7ad"
ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Program:
    name: str
    python: Path
    source: Path

    @property
    def command(self) -> list[str]:
        return [str(self.python), "-m", "cli"]

    def compile(self) -> None:
        """Installing a release does this, and a checkout may be set never to."""
        for package in self.source.glob("*/__init__.py"):
            compileall.compile_dir(package.parent, quiet=1)


PRESENT = Program(GENJIN, Path(sys.executable), ROOT)


def released_in(checkout: Path) -> Program:
    return Program(RELEASED, checkout.absolute() / ".venv" / "bin" / "python", checkout.absolute())


def install_released(folder: Path) -> Program:
    """Take the commit from git, and give it an environment with the libraries that it pinned."""
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        raise SystemExit(
            f"git does not have the released commit {RELEASED_COMMIT}: fetch the whole history, "
            "or leave `released` out of --contenders."
        )
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    program = released_in(folder)
    subprocess.run([sys.executable, "-m", "venv", folder / ".venv"], check=True)
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-c", "constraints.txt", "-e", "."]
    subprocess.run([program.python, *install], cwd=folder, stdout=sys.stderr, check=True)
    return program
