"""Installs one conda-forge package: `python -m cli.stack.fetch SPEC PREFIX CACHE_DIR`.

It runs in a process of its own, so that Ctrl-C ends rattler's native threads at once and its memory is given back.
Progress goes to stderr, and the cause of a failure to stdout.
"""

import asyncio
import shutil
import signal
import sys
from pathlib import Path

from cli.stack.locking import file_lock


def is_installed(prefix: Path) -> bool:
    return _marker(prefix).exists()


def _marker(prefix: Path) -> Path:
    # A conda prefix has its own path written into its files, so it cannot be built aside and renamed into place.
    return prefix / ".complete"


def _install_once(spec: str, prefix: Path, cache_dir: Path) -> None:
    cache_dir.mkdir(parents=True, exist_ok=True)
    with file_lock(cache_dir / "fetch.lock", wait=True):
        if is_installed(prefix):
            return
        print(f"Fetching {spec} from conda-forge into {prefix}", file=sys.stderr)
        if prefix.exists():
            shutil.rmtree(prefix)
        asyncio.run(_install(spec, prefix, cache_dir))
        _marker(prefix).touch()


async def _install(spec: str, prefix: Path, cache_dir: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache_dir / "repodata", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache_dir / "packages", show_progress=True)


def main(spec: str, prefix: str, cache_dir: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        _install_once(spec, Path(prefix), Path(cache_dir))
    except Exception as error:  # rattler's errors share no base class
        print(error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
