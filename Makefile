PYTHON ?= python3
OPEN_SPIEL_PYTHON ?= python3.11
BIN := .venv/bin
ARGS ?= domain=adx search=gp_m

.PHONY: run test acceptance lint bench results api-docs

run: .venv/.run
	$(BIN)/emd run $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal

acceptance: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal tests/acceptance

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev .venv-open-spiel/.installed
	$(BIN)/python -m benchmarks $(ONLY)

results: .venv/.dev
	$(BIN)/python -m benchmarks.results_page

api-docs: .venv/.dev
	$(BIN)/python -m docs.generate_api

.venv/.created: .python-version
	$(PYTHON) -m venv --clear .venv
	touch $@

# A peer in one benchmark, with no build for Python 3.15.
.venv-open-spiel/.installed:
	$(OPEN_SPIEL_PYTHON) -m venv .venv-open-spiel
	.venv-open-spiel/bin/python -m pip install --quiet open_spiel==2.0.2 matplotlib networkx
	touch $@

.venv/.run: pyproject.toml constraints.txt .venv/.created
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt .venv/.created
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/.run
