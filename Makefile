PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Tests and benchmarks start hundreds of processes, and each would compile all the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint test chaos crowd upgrade bench

demo: $(INSTALLED)
	$(BIN)/genjin demo

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Most tests wait for timers and servers, so three at a time suit even two cores. Each has servers of its own.
test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile -r fEs

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos

# 8,000 customers of 40 employees fall due at one instant, and must make 40 tasks.
crowd: $(INSTALLED)
	$(BIN)/python -m tests.chaos --only batch-crowd

upgrade: $(INSTALLED)
	$(BIN)/pytest tests/upgrade/from_release.py

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("genjin needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@
