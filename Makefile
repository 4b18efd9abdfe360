PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark node programs

demo: .venv/installed
	$(BIN)/glassnet demo --out out

# The tests start Python many times, so it must be free to keep its bytecode.
test: .venv/installed-test | programs
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadgroup

lint: .venv/installed-test node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run --silent lint

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks

# $(call need,PROGRAM,PACKAGES). Where the program is missing, this needs Debian and root.
need = @command -v $(1) >/dev/null || (apt-get update -q && apt-get install -qy --no-install-recommends $(2))

node:
	$(call need,npm,nodejs npm)

# The tests open pages in Chromium, and link and run exported models, for this CPU and for another.
programs: node
	$(call need,chromium,chromium fonts-dejavu-core)
	$(call need,gcc,gcc libc6-dev)
	$(call need,aarch64-linux-gnu-gcc,gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
	$(call need,qemu-aarch64,qemu-user)

node_modules/installed: package.json | node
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
