PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-slow test-load test-integration lint loadtest bench demo constraints

run: $(VENV)/.with-serve  ## Serve the demo model, and print a request to paste
	$(BIN)/clipsize serve --demo $(ARGS)

test: $(VENV)/.with-test
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-slow test-load test-integration: test-%: $(VENV)/.with-test
	$(BIN)/pytest -m $* $(ARGS)

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

loadtest: $(VENV)/.with-serve  ## ARGS="--help" lists the options
	$(BIN)/python -m loadtest $(ARGS)

bench: $(VENV)/.with-bench  ## All benchmarks, or ARGS="serving fitting"
	$(BIN)/python -m benchmarks $(ARGS)

demo: $(VENV)/.with-train  ## Fit the demo model again
	$(BIN)/python models/make_demo.py

constraints:  ## Pin the newest versions that resolve
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/pip install --quiet ".[bench,lint]"
	.venv-pins/bin/pip list --format freeze --exclude clipsize --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing clipsize into $(VENV), for: $*"
	$(BIN)/pip install --quiet -c constraints.txt -e ".$(if $(filter serve,$*),,[$*])"
	@touch $@
