PYTHON ?= python3
BIN := .venv/bin

LOWEST ?= .venv-lowest
# Reading, fitting, scoring, saving, plotting and serving: what a library's old version is likeliest to break.
LOWEST_TESTS ?= tests/core tests/tables tests/pipeline tests/storage tests/commands/test_score.py \
	tests/records/test_sound_files.py tests/report/test_plots.py tests/classify/test_tables_and_weights.py tests/live/test_service.py
# A process a core, each with one thread: the tests are many and small.
PYTEST = OMP_NUM_THREADS=1 $(1)/pytest -q -n auto --dist loadgroup --maxprocesses 4

.PHONY: demo test test-lowest lint

demo: .venv/installed
	$(BIN)/manyview demo

test: .venv/installed-all
	$(call PYTEST,$(BIN)) --durations 10

# The lowest versions that pyproject.toml allows, and no PyTorch.
test-lowest: $(LOWEST)/installed
	$(call PYTEST,$(LOWEST)/bin) -W ignore::DeprecationWarning $(LOWEST_TESTS)

lint: .venv/installed-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-all: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[test,lint]"
	touch $@

$(LOWEST)/installed: pyproject.toml | .venv/installed-all
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install -q --python $(LOWEST) --resolution lowest-direct --only-binary :all: -e ".[test-base]"
	touch $@
