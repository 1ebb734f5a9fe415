PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/ps4 demo

test: .venv/installed-test
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "ps4-hf needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/python
	@echo "Installing into .venv; the first time takes a few minutes."
	$(INSTALL) .
	@touch $@

.venv/installed-test: setup.cfg constraints.txt | $(BIN)/python
	@echo "Installing into .venv; the first time takes a few minutes."
	$(INSTALL) ".[test]"
	@touch $@ .venv/installed
