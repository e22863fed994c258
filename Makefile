PYTHON ?= $(shell command -v python3.11 || command -v python3)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INSTALLED_DEV := $(VENV)/.installed-dev

.PHONY: help demo test test-integration lint bench

help:
	@echo "make demo              set up, tour the census example and serve it (ARGS='--port 7000')"
	@echo "make test              set up and run the tests"
	@echo "make test-integration  run the slow tests, and those that need large outside programs"
	@echo "make lint              run ruff, mypy and import-linter"
	@echo "make bench             run the benchmarks (ARGS=--help lists the parts)"

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "Python 3.11 or newer is needed. Name it as in: make PYTHON=/usr/bin/python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $(BIN)/python; exit 1; }

$(INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(INSTALLED_DEV): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@# The TPC-H query texts come with another version of DuckDB, so they are installed apart. It has no wheel for Python 3.15.
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --upgrade --target $(VENV)/tpch-queries \
		"duckdb==1.5.5; python_version < '3.15'" "duckdb-extension-tpch==1.5.5; python_version < '3.15'"
	@touch $@ $(INSTALLED)

demo: $(INSTALLED)
	@$(BIN)/gateway demo $(ARGS)

test: $(INSTALLED_DEV)
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

test-integration: $(INSTALLED_DEV)
	$(BIN)/pytest -m integration $(ARGS)

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED_DEV)
	$(BIN)/python -m benchmarks $(ARGS)
