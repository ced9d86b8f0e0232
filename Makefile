PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: train test lint bench

train: $(INSTALLED)
	$(BIN)/python train.py --algo forest_ppo --env Breakout-ramNoFrameskip-v4

test: $(INSTALLED)
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/pip install -q -c constraints.txt -e ".[bench]"
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.collecting
	$(BIN)/python -m benchmarks.tuning
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.engine
	$(BIN)/python -m benchmarks.time_to_score
	$(BIN)/python -m benchmarks.emulator_share

$(INSTALLED): pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
