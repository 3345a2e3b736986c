PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet -c constraints/development.txt
# TensorFlow has no build for Python 3.15.
TENSORFLOW := $(shell $(PYTHON) -c "import sys; print('tensorflow' * (sys.version_info < (3, 15)))")

.PHONY: report test bench gpu lint types

report: $(VENV)/.product
	$(BIN)/latentbench run quick

test: $(VENV)/.tools
	$(BIN)/pytest -n auto --dist worksteal

bench: $(VENV)/.tools
	$(BIN)/pytest tests/benchmarks --benchmark-only --benchmark-columns=median,min,rounds

gpu: $(VENV)/.tools
	$(BIN)/pytest tests/benchmarks/test_agreement.py tests/benchmarks/test_cuda.py -k cuda -s

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

types: $(VENV)/.tools
	$(BIN)/mypy

$(VENV)/.product: pyproject.toml constraints/development.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e ".$(TENSORFLOW:%=[%])"
	touch $@

$(VENV)/.tools: $(VENV)/.product
	$(INSTALL) -e ".[$(TENSORFLOW:%=%,)dev]"
	touch $@
