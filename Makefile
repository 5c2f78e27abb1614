PYTHON ?= python3
BIN := .venv/bin
OLDEST_PYTHON ?= python3.10
OLDEST ?= build/oldest
WHEEL_PYTHONS := 3.10 3.11 3.12 3.13 3.14
WHEEL_PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin \
	x86_64-pc-windows-msvc

.PHONY: demo quick test oldest wheels lint boards parity bench picture

demo: .venv/installed
	$(BIN)/newscap-bench eval examples/preds.jsonl

# The linters, and the tests that need no torch, Java, browser or download.
quick: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/pytest --quiet --numprocesses auto @tests/quick.txt

# Two at a time, since each may hold a model of several gigabytes.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests, with the lowest version of each dependency that pyproject.toml allows.
oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest $(TESTS)

# The plain install needs no compiler: each of these resolves to wheels alone.
wheels: build/uv/installed
	@set -e; for python in $(WHEEL_PYTHONS); do for platform in $(WHEEL_PLATFORMS); do \
		echo "Python $$python on $$platform"; \
		build/uv/bin/uv pip compile --quiet --only-binary :all: --python-version $$python \
			--python-platform $$platform pyproject.toml > /dev/null; \
	done; done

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
	$(BIN)/pytest benchmarks/test_parity.py benchmarks/test_recogniser_parity.py --verbose \
		$(if $(ROWS),-k "$(ROWS)")

bench: .venv/installed-dev
	$(BIN)/pytest benchmarks/test_scoring.py $(if $(ROWS),-k "$(ROWS)") \
		$(if $(PREDS),--predictions="$(PREDS)") $(if $(REFS),--references="$(REFS)") \
		$(if $(BASELINE),--baseline="$(BASELINE)")

picture: .venv/installed-dev
	$(BIN)/python docs/report_picture.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed .venv/installed-test

# pip cannot resolve for another platform's markers, and uv can.
build/uv/installed:
	$(PYTHON) -m venv build/uv
	build/uv/bin/python -m pip install --quiet uv
	touch $@

# pip cannot choose lowest versions, and uv can. The test tools may not raise any of them.
$(OLDEST)/installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip compile --quiet --python $(OLDEST)/bin/python --resolution lowest-direct \
		$(addprefix --extra=,api hf model faces hub multilingual tensorboard) pyproject.toml > $(OLDEST)/lowest.txt
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python \
		--constraint $(OLDEST)/lowest.txt --editable ".[dev]"
	touch $@
