PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.txt --editable
# The tests start many Python processes, and each would otherwise compile the project again.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --dist loadgroup

.PHONY: simulate demo emulate test test-slow test-all check bench docs requirements

demo: $(VENV)/.installed
	$(BIN)/setpoint demo

# With exec, a signal that make passes on reaches the program that must clean up.
emulate: $(VENV)/.installed
	@exec $(BIN)/python -m setpoint_sandbox.topology $(ARGS)

# The quick tests, which need only Python.
test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow $(ARGS)

test-all: $(VENV)/.installed-dev
	$(PYTEST) $(ARGS)

SEEDS ?= 10000
simulate: $(VENV)/.installed-dev
	$(BIN)/python -m tests.simulation $(SEEDS)

check: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy scripts
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.installed
	$(BIN)/setpoint schema --markdown > docs/options.md
	$(BIN)/python scripts/permissions.py > infra/modules/setpoint/permissions.json

# Pins the newest versions that pyproject.toml allows.
requirements:
	scratch=$$(mktemp -d) && $(PYTHON) -m venv $$scratch && $$scratch/bin/pip install --quiet --editable . \
		&& $$scratch/bin/pip freeze --exclude-editable > requirements.txt && rm -r $$scratch

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.installed
