import pytest

from cli.stack.programs import MONGOD, Programs
from genjin.errors import GenjinError


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def prefix(tmp_path):
    prefix = tmp_path / "cache/genjin/programs" / f"mongodb-{MONGOD.version}"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/mongod").touch(mode=0o755)
    return prefix


def test_a_fetched_program_is_used_again(prefix):
    (prefix / ".complete").touch()

    assert Programs().mongod == prefix / "bin/mongod"


def test_a_program_on_path_comes_first(prefix, tmp_path):
    (prefix / ".complete").touch()
    (tmp_path / "mongod").touch(mode=0o755)

    assert Programs().mongod == tmp_path / "mongod"


def test_an_interrupted_fetch_is_not_trusted_and_a_failed_one_names_its_cause(prefix, tmp_path):
    # Makes the new fetch fail before it reaches the network.
    (tmp_path / "cache/genjin/fetch.lock").mkdir()

    with pytest.raises(GenjinError, match=r"(?s)`mongod` is not on PATH.*Is a directory.*install `mongod` yourself"):
        _ = Programs().mongod
