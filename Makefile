PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXAMPLES_VENV ?= .venv-examples

.PHONY: demo test lint setup browser-tests examples

demo: setup  ## Train for three minutes, then evaluate against the heuristic.
	run=runs/demo-$$(date +%Y%m%d-%H%M%S) && $(BIN)/kafa train --out $$run && \
	$(BIN)/kafa eval $$run --vs heuristic --deals 4000

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
