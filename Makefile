PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lock

demo: .venv/installed
	$(BIN)/stream-rec demo

test: .venv/installed
	$(BIN)/pytest -n 3

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header \
		--no-annotate pyproject.toml -o requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --no-deps -r requirements.lock -e .
	touch $@
