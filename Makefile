PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv-lowest

.PHONY: demo test test-quick test-lowest lint

demo: .venv/.product
	$(BIN)/fewsight demo

test: .venv/.development
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# Without real weights, a browser or Ray.
test-quick: .venv/.development
	$(BIN)/pytest -m "not slow"

# The quick tests, in an environment of their own that has every dependency at its lower bound.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) .ci/lower_bounds.py > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install -c $(LOWEST)/pins.txt -e ".[test]"
	$(LOWEST)/bin/pytest -m "not slow"

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/.development: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/.product
