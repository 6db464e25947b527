PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.core
	$(BIN)/arraytree fit examples/flights.parquet

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

# mypy does not follow the mapping of kernels/ to arraytree.kernels, so it gets a link of that shape.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/mypy/arraytree
	ln -sfn ../../../kernels build/mypy/arraytree/kernels
	MYPYPATH=build/mypy $(BIN)/mypy -p arraytree -p arraytree.kernels

bench: $(VENV)/.bench
	$(BIN)/pytest bench -o pythonpath=bench --benchmark-columns=min,max,rounds $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@

$(VENV)/.bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.[dev,bench]'
	touch $@
