PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench gpu-check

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

# Runs on whatever $(PYTHON) has installed, since a GPU's machine may have no network. Every part runs and is
# reported, even after one has failed.
gpu-check:
	$(PYTHON) -m pip install --quiet --no-deps --no-build-isolation -e .
	mkdir -p build
	bash -o pipefail -c '{ failed=0; \
	  $(PYTHON) -m arraytree devices --check || failed=1; \
	  $(PYTHON) -m pytest tests/cuda tests/hard -q -m card || failed=1; \
	  $(PYTHON) -m pytest bench/test_gpu.py -q -o pythonpath=bench $(ARGS) || failed=1; \
	  exit $$failed; } 2>&1 | tee build/gpu-report.txt'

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
