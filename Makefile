VERSION := $(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install -q -c constraints.txt
IS_WANTED := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")'

.PHONY: train test lint bench venv

train: .venv/.installed
	$(BIN)/python train.py --algo forest_ppo --env Breakout-ramNoFrameskip-v4 $(ARGS)

test: .venv/.installed-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	$(INSTALL) -e ".[bench]"
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.collecting
	$(BIN)/python -m benchmarks.tuning
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.masks
	$(BIN)/python -m benchmarks.engine
	$(BIN)/python -m benchmarks.time_to_score --patience 200
	$(BIN)/python -m benchmarks.emulator_share

# Flappy Bird asks for pygame, which has no wheel for this Python. It runs on pygame-ce.
.venv/.installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	@echo "Installing Forest Zoo and its libraries; the first time takes a few minutes."
	$(INSTALL) -e .
	$(INSTALL) --no-deps flappy-bird-gymnasium
	@touch $@

# The tests open files that RL Zoo writes. Its other requirements would hold Pillow back.
.venv/.installed-dev: .venv/.installed
	$(INSTALL) -e ".[dev]"
	$(INSTALL) --no-deps rl-zoo3 sb3-team-hf-integration wasabi
	@touch $@

.venv/pyvenv.cfg: venv
	@:

venv:
	@$(BIN)/python $(IS_WANTED) 2>/dev/null && $(BIN)/python -c 'import pip' 2>/dev/null && exit; \
	for python in $(PYTHON) python$(VERSION) python3 python "$$(uv python find --system $(VERSION) 2>/dev/null)" ""; do \
		"$$python" $(IS_WANTED) 2>/dev/null && break; \
	done; \
	if [ -z "$$python" ]; then \
		echo "Python $(VERSION) is missing: get it with 'uv python install $(VERSION)' or from https://www.python.org/downloads/" >&2; \
		exit 1; \
	fi; \
	python=$$("$$python" -c 'import sys; print(sys.executable)'); \
	if [ -e .venv ]; then \
		old=.venv-old-$$(date +%Y%m%d-%H%M%S); \
		echo ".venv is not a working Python $(VERSION) environment, so it moves to $$old"; \
		mv .venv $$old; \
	fi; \
	"$$python" -m venv .venv
