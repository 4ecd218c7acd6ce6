PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.txt --editable

.PHONY: demo test check requirements

demo: $(VENV)/.installed
	$(BIN)/setpoint demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses auto --dist loadgroup $(ARGS)

check: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy scripts
	$(BIN)/lint-imports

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
