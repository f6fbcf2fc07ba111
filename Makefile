# TF picks the TensorFlow to use: 2.22, 2.15 or 1.15. Each gets its own environment in .venvs/.
TF ?= 2.22
VENV := .venvs/tf$(TF)
PYTHON := $(VENV)/bin/python
# Some tests and benchmarks run stock 1.15 beside the TensorFlow under test.
export TF115_PYTHON := $(CURDIR)/.venvs/tf1.15/bin/python
# Tests start hundreds of processes, each of which would otherwise compile the package again.
PYTEST := PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(PYTHON) -m pytest -q -n 2 --dist=worksteal

.PHONY: mutate test test-slow test-torch test-browser test-install demo docs picture lint bench bench-short bench-scale bench-growth bench-steps fuzz setup

test: setup
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: setup
	$(PYTEST) -m slow $(ARGS)

# PyTorch gets an environment of its own, so `make test` never installs it.
test-torch: setup .venvs/torch/ready
	TORCH_PYTHON=$(CURDIR)/.venvs/torch/bin/python $(PYTHON) -m pytest -q tests/pytorch/with_pytorch.py $(ARGS)

.venvs/torch/ready: .ci/torch.txt
	"$$(.ci/find-python 3.11 3.12 3.13)" -m venv --clear .venvs/torch
	.venvs/torch/bin/python -m pip install -q -r .ci/torch.txt
	touch $@

# These two need Chromium on the PATH.
test-browser: $(VENV)/browser-ready
	$(PYTHON) -m pytest -q tests/pictures/in_a_browser.py $(ARGS)

picture: $(VENV)/browser-ready
	$(PYTHON) -m scripts.plan_picture

$(VENV)/browser-ready: $(VENV)/ready .ci/browser.txt
	$(PYTHON) -m pip install -q -r .ci/browser.txt
	touch $@

# Downloads many TensorFlows, so it is no part of `make test`.
test-install: setup
	$(PYTHON) -m pytest -v tests/installing/real_environments.py $(ARGS)

demo: setup
	TF_CPP_MIN_LOG_LEVEL=2 $(PYTHON) -m tf1_restore.examples.finetune \
		--restore_scopes=resnet --exclude=logits $(ARGS)

docs: setup
	$(PYTHON) -m scripts.python_reference

lint: setup
	$(PYTHON) -m pip install -q -r .ci/lint.txt
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

bench: setup
	$(PYTHON) -m benchmarks $(ARGS)

bench-short: setup
	$(PYTHON) -m benchmarks --sizes=short --runs=1 $(ARGS)

bench-growth: setup
	TF_CPP_MIN_LOG_LEVEL=2 $(PYTHON) -m benchmarks.growth $(ARGS)

bench-steps: setup
	TF_CPP_MIN_LOG_LEVEL=2 $(PYTHON) -m benchmarks.steps launch

bench-scale: setup
	$(PYTHON) -m benchmarks --sizes=scale $(ARGS)

mutate: setup
	$(PYTHON) -m pip install -q cosmic-ray
	nice -n 15 $(PYTHON) -m tests.mutating $(ARGS)

fuzz: setup
	$(PYTHON) -m pip install -q atheris
	$(PYTHON) -m tests.fuzzing $(ARGS)

setup: $(VENV)/ready

$(VENV)/ready: setup.py .ci/tf$(TF).txt
	.ci/make-environment $(TF) $(VENV)
	touch $@
