PYTHON ?= python3
BIN := .venv/bin
EXAMPLES_BIN := .venv-examples/bin

.PHONY: demo test lint examples engine setup

# Train for three minutes, then evaluate against the heuristic.
demo: setup
	run=runs/demo-$$(date +%Y%m%d-%H%M%S) && $(BIN)/kafa train --out $$run && \
	$(BIN)/kafa eval $$run --vs heuristic --deals 4000

# Browser tests skip, and say so, without chromium or npm.
test: setup tests/export/node_modules
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports

# RLlib pins an older Gymnasium, so the examples have an environment of their own.
examples: .venv-examples/.installed
	for script in examples/*.py; do echo "== $$script"; $(EXAMPLES_BIN)/python $$script || exit; done

# Build the exports' engine again, after a change to the kernels. It needs npm.
engine: setup
	npm install --prefix scripts --no-package-lock --ignore-scripts --no-audit --no-fund
	$(BIN)/python scripts/build_engine.py

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

.venv-examples/.installed: pyproject.toml constraints.txt $(wildcard examples/requirements*.txt)
	$(PYTHON) -m venv .venv-examples
	$(EXAMPLES_BIN)/pip install --quiet $$(grep ^torch== constraints.txt) -e ".[export,render]" \
		-r examples/requirements.txt
	touch $@

tests/export/node_modules: tests/export/package.json
	if command -v npm >/dev/null; then \
		npm install --prefix tests/export --no-package-lock --ignore-scripts --no-audit --no-fund && touch $@; \
	fi
