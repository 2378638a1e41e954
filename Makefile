PYTHON ?= python3
BIN := .venv/bin

.PHONY: install rollout test lint wheel

install: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

rollout: install
	$(BIN)/python scripts/rollout.py $(ARGS)

test: install
	$(BIN)/pytest $(ARGS)

wheel: install
	$(BIN)/python .ci/check_wheel.py

# The repository root is the package, so mypy finds it through a link with the package's name.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && ln -s "$(CURDIR)" "$$links/optloom" && cd "$$links" && \
	MYPYPATH="$$links" "$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" \
		--cache-dir "$(CURDIR)/.mypy_cache" -p optloom
