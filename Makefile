PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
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

# Another version of Python needs a new environment.
$(BIN)/python$(PYTHON_VERSION):
	@$(PYTHON) --version 2> /dev/null | grep -qF 'Python $(PYTHON_VERSION).' || { \
		echo "genjin needs Python $(PYTHON_VERSION). Install it, or name it: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python$(PYTHON_VERSION)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@
