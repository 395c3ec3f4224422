PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-lowest install

demo: .venv/.installed  ## collect, train, evaluate and report
	$(BIN)/delaybench run quick

test: .venv/.installed-dev  ## everything that CI runs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/delaybench check
	$(BIN)/delaybench leaderboard --check
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

test-lowest:  ## the tests on the lowest versions that pyproject.toml admits; too slow for CI
	PYTHON=$(PYTHON) .ci/lowest

install: .venv/.installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# openpi-client pins an old numpy, which it does not need.
.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps openpi-client
	touch $@ .venv/.installed
