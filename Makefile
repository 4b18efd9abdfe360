PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark chromium

demo: .venv/installed
	$(BIN)/glassnet demo --out out

test: .venv/installed-test | chromium
	$(BIN)/pytest -q -n 2

lint: .venv/installed-test node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run --silent lint

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks

# The viewer's tests drive the system's Chromium. Where it is missing, this needs Debian and root.
chromium:
	@command -v chromium || (apt-get update -q && apt-get install -qy --no-install-recommends chromium)

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
