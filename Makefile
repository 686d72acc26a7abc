PYTHON ?= python3
BIN := .venv/bin

# The tests start hundreds of processes, which must not each compile the source anew.
unexport PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX := $(CURDIR)/.venv/bytecode

.PHONY: demo check test lint references unit lit mutants soak bench calibrate docs format clean

demo: .venv/.base
	$(BIN)/python examples/digits/demo.py

# The unit tests of the back end, without those that compare with brute force at length.
QUICK := tests/dialects tests/isa tests/passes tests/simulator \
  $(addprefix --ignore=tests/,simulator/test_ordering.py simulator/test_timing.py passes/test_mappings.py)

check: .venv/.dev
	$(MAKE) -j2 lint lit references
	$(MAKE) unit TESTS='$(QUICK)'

test: .venv/.dev
	$(MAKE) -j2 lint lit references
	$(MAKE) unit

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports --no-logo

references: .venv/.dev
	$(BIN)/python docs/generate --check

lit: .venv/.dev
	$(BIN)/lit --succinct --no-progress-bar --verbose lit examples/pool_first

unit: .venv/.dev
	$(BIN)/pytest -q -n auto --dist worksteal $(TESTS)

# For a sample: make mutants ARGS='--sample 300'
mutants: .venv/.mutation
	$(BIN)/python tests/mutation/run.py $(ARGS)

soak: .venv/.dev
	NPUC_SOAK_SECONDS=60 $(BIN)/pytest -q -s tests/serving/test_lifecycle.py -k 32_clients

bench: .venv/.dev
	$(BIN)/python benchmarks/simulation_speed.py
	$(BIN)/python benchmarks/cortex_m.py

calibrate: .venv/.dev
	$(BIN)/python benchmarks/calibration.py
	$(BIN)/python benchmarks/axon.py

docs: .venv/.dev
	$(BIN)/python docs/generate

format: .venv/.dev
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installing builds the native kernels, so it is repeated when their sources change.
BUILD := pyproject.toml setup.py $(wildcard runtime/c/*/*.[ch] simulator/native/*.c)

.venv/.base: $(BUILD) | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

# uv takes a third of the time, but knows nothing of pip's settings.
.venv/.dev: $(BUILD) | $(BIN)/python
	$(BIN)/python -m pip install -q uv && $(BIN)/uv pip install -q -p $(BIN)/python -e '.[dev]' \
	  --reinstall-package npuc \
	  || $(BIN)/python -m pip install -q --no-compile -e '.[dev]'
	touch .venv/.base $@

.venv/.mutation: .venv/.dev
	$(BIN)/python -m pip install -q -e '.[mutation]'
	touch $@

clean:
	rm -rf .venv build dist *.egg-info simulator/native/*.so
