PYTHON ?= python3
VENV ?= .venv
DOCKER ?= docker
# A prefix for each image's name, such as registry.example.com/team
REGISTRY ?=
PREFIX := $(if $(REGISTRY),$(REGISTRY:/=)/)
# Extra flags for `docker build`, such as --build-arg OFFLINE=1
BUILD_FLAGS ?=
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' pronk/__init__.py)
PYTEST := $(VENV)/bin/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test test-slow test-floors test-cluster lint protos manifests reference release images cuda-image wheels constraints

demo: $(VENV)/.runs  ## Train CartPole
	$(VENV)/bin/pronk train cartpole

test: lint  ## Lint, type-check and test
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.develops  ## Run the slow tests that `make test` leaves out
	$(PYTEST) -m slow

test-floors:  ## Train, evaluate, plot and export at the lowest version of each dependency
	$(PYTHON) scripts/check-floors

test-cluster: $(VENV)/.develops  ## Test on the cluster of TEST_KUBECONFIG; see docs/contributing.md
	$(if $(TEST_KUBECONFIG),,$(error name a cluster that tests may use: TEST_KUBECONFIG=FILE))
	$(VENV)/bin/pytest tests/cluster --kubeconfig=$(TEST_KUBECONFIG) --timeout=900 $(PYTEST_FLAGS)

lint: $(VENV)/.develops
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/buf lint
	$(VENV)/bin/buf breaking --against protos/released.binpb
	$(VENV)/bin/buf format --diff --exit-code
	scripts/generate-protos --check
	scripts/generate-reference --check

protos: $(VENV)/.develops  ## Write pronk/v1 from protos/
	scripts/generate-protos

manifests: $(VENV)/.develops  ## Write deploy/k8s from the chart
	scripts/generate-manifests

reference: $(VENV)/.develops  ## Write the tables of docs/reference/configuration.md
	scripts/generate-reference

release: lint  ## Record the protos and names that later versions must keep
	$(VENV)/bin/buf build --exclude-source-info --output protos/released.binpb
	$(VENV)/bin/python -m tests.compatibility.names

images:  ## Build the three services' images, for CPUs
	for service in actor learner weights; do \
	  $(DOCKER) build -f docker/Dockerfile --target $$service $(BUILD_FLAGS) \
	    -t $(PREFIX)pronk-$$service:$(VERSION) . || exit; \
	done

cuda-image:  ## Build the learner's image for NVIDIA GPUs
	$(DOCKER) build -f docker/Dockerfile --target learner --build-arg DEVICE=cuda $(BUILD_FLAGS) \
	  -t $(PREFIX)pronk-learner:$(VERSION)-cuda .

wheels: | $(VENV)/bin/pip  ## Fill docker/wheels for offline builds with this Python
	rm -f docker/wheels/*.whl
	$(VENV)/bin/pip wheel --quiet --constraint constraints.txt --wheel-dir docker/wheels \
	  '.[s3]' hatchling
	rm docker/wheels/pronk-*.whl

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
