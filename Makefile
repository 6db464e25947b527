PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# pip leaves each module to be compiled at its first import, so the result must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-sklearn lint docs bench bench-quick bench-tiny gpu-budget gpu-check wheel

demo: $(VENV)/.core
	$(BIN)/arraytree fit examples/flights.parquet

# ARGS=-n0 runs in one process.
TEST_OPTIONS := -n 2 --dist worksteal
# Idle threads of BLAS and OpenMP would spin on the other worker's core.
test test-slow test-sklearn: export OPENBLAS_NUM_THREADS = 1
test test-slow test-sklearn: export OMP_WAIT_POLICY = passive

test: $(VENV)/.dev
	$(BIN)/pytest $(TEST_OPTIONS) -m "not slow" $(ARGS)

test-slow: $(VENV)/.dev
	$(BIN)/pytest $(TEST_OPTIONS) -m slow $(ARGS)

# Each file stays on one worker, since its tests share a stream of random numbers.
SKLEARN_TESTS := tree.tests.test_tree tree.tests.test_monotonic_tree ensemble.tests.test_forest \
	ensemble.tests.test_gradient_boosting ensemble._hist_gradient_boosting.tests.test_gradient_boosting

test-sklearn: $(VENV)/.dev
	PYTHONPATH=tests/sklearn_suite $(BIN)/pytest -p in_place_of_sklearn -n 2 --dist loadfile -q --disable-warnings \
		--pyargs $(SKLEARN_TESTS:%=sklearn.%) $(ARGS)

# mypy does not follow the mapping of kernels/ to arraytree.kernels, so it gets a link of that shape.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/mypy/arraytree
	ln -sfn ../../../kernels build/mypy/arraytree/kernels
	MYPYPATH=build/mypy $(BIN)/mypy -p arraytree -p arraytree.kernels

# Writes docs/api.md and the stub from which editors read the estimators' docstrings.
docs: $(VENV)/.core
	$(BIN)/python tools/make_docs.py

# ARGS=--help lists the options. Without -c, pytest would look for its settings beside a user's --table.
BENCH_OPTIONS := -c pyproject.toml -o pythonpath="bench tests" -rfEs

bench: $(VENV)/.bench
	$(BIN)/pytest bench $(BENCH_OPTIONS) $(ARGS)

bench-quick bench-tiny: bench-%: $(VENV)/.bench
	$(BIN)/pytest bench $(BENCH_OPTIONS) --mode $* $(ARGS)

gpu-budget: $(VENV)/.dev
	$(BIN)/python tests/gpu_budget.py

# Runs on whatever $(PYTHON) has installed, since a GPU's machine may have no network.
gpu-check:
	$(PYTHON) -m pip install --quiet --no-deps --no-build-isolation -e .
	$(PYTHON) bench/gpu_check.py $(ARGS)

# A fresh environment has the newest numba, as a user's will.
WHEEL_BIN := build/wheel/venv/bin

wheel:
	rm -rf build/wheel
	$(PYTHON) -m venv build/wheel/venv
	$(WHEEL_BIN)/pip install --quiet build wheel
	$(WHEEL_BIN)/pyproject-build --outdir build/wheel . > build/wheel/build.log
	$(WHEEL_BIN)/pip install --quiet build/wheel/*.whl
	$(WHEEL_BIN)/python tools/add_kernels.py build/wheel/*.whl dist $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e '.[dev]'
	touch $@

$(VENV)/.bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e '.[dev,bench]'
	touch $@
