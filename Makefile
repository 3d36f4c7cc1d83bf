PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test lint protos constraints

demo: $(VENV)/.runs  ## Train CartPole
	$(VENV)/bin/pronk train cartpole

test: lint  ## Lint, type-check and test
	$(VENV)/bin/pytest

lint: $(VENV)/.develops
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/buf lint
	$(VENV)/bin/buf format --diff --exit-code
	scripts/generate-protos --check

protos: $(VENV)/.develops  ## Write pronk/v1 from protos/
	scripts/generate-protos

constraints: $(VENV)/.develops  ## Pin the versions that are installed now
	$(VENV)/bin/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runs: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.develops: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ $(VENV)/.runs
