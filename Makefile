PYTHON ?= python3
VENV ?= .venv
PEER_VENV ?= .venv-d3rlpy
BIN := $(VENV)/bin

.PHONY: install run test test-outside bench accelerator

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

run: install
	$(BIN)/python -m experiments.run --config=configs/bcq_hopper.py $(ARGS)

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m pytest --numprocesses=2

# Checks on data that other people made. SHARED is the folder that holds them.
test-outside: install
	OFFLINE_JAX_SHARED=$(SHARED) $(BIN)/python -m pytest -m outside_data

$(PEER_VENV)/.installed: benchmarks/d3rlpy-requirements.txt
	$(PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: install $(PEER_VENV)/.installed
	$(BIN)/python -m benchmarks.run --peer-python=$(PEER_VENV)/bin/python $(ARGS)

# For a machine with a GPU, whose own Python has JAX, PyTorch and d3rlpy. It needs no MuJoCo.
accelerator:
	$(PYTHON) -m pytest tests/algorithms tests/networks
	$(PYTHON) -m benchmarks.run --peer-python=$(PYTHON) --paths updates --sizes hopper-1M --rounds=3 \
		--algorithms cql rc_cql bcq td3_bc iql $(ARGS)
