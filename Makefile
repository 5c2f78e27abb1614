PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint boards parity bench

demo: .venv/installed
	$(BIN)/newscap-bench eval examples/preds.jsonl

test: lint
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

boards: .venv/installed-dev
	$(BIN)/newscap-bench leaderboard check
	$(BIN)/newscap-bench leaderboard build --check
	$(BIN)/newscap-bench leaderboard build --site build/site

parity: .venv/installed-dev
	$(BIN)/pytest benchmarks/test_parity.py --verbose $(if $(ROWS),-k "$(ROWS)")

bench: .venv/installed-dev
	$(BIN)/pytest benchmarks/test_scoring.py $(if $(ROWS),-k "$(ROWS)") \
		$(if $(PREDS),--predictions="$(PREDS)") $(if $(REFS),--references="$(REFS)")

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
