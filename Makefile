PYTHON ?= python3
BIN := .venv/bin

# Every folder of the package, through tests that start no Ray.
QUICK := tests/test_layout.py tests/test_doctests.py tests/test_documented_names.py tests/jit \
	$(patsubst %,tests/problems/test_%.py,problem space measures recheck files real_world) \
	$(patsubst %,tests/features/test_%.py,designer_features landscape) \
	$(patsubst %,tests/operators/test_%.py,engine log scoring control) \
	$(patsubst %,tests/agents/test_%.py,policy storage construction) \
	$(patsubst %,tests/rollout/test_%.py,solvers scheduling store) \
	$(patsubst %,tests/rollout/minimize/test_%.py,minimize optimizer) \
	tests/rollout/training/test_released_trainings.py

.PHONY: install rollout quick test lint wheel docs

install: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

rollout: install
	$(BIN)/python scripts/rollout.py $(ARGS)

quick: install
	$(BIN)/pytest $(QUICK) $(ARGS)

test: install
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

wheel: install
	$(BIN)/python .ci/check_wheel.py

.venv/docs-installed: .venv/installed
	$(BIN)/pip install --quiet -c requirements.txt -e '.[docs]'
	touch $@

# Any warning fails the build, and -E reads every page again, so that a link to a heading that is gone shows.
docs: .venv/docs-installed
	PATH="$(CURDIR)/$(BIN):$$PATH" COLUMNS=88 python -P -m sphinx -q -W -E -c docs -d build/doctrees . build/site
	cp build/site/README.html build/site/index.html

# The repository root is the package, so mypy finds it through a link with the package's name.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && ln -s "$(CURDIR)" "$$links/optloom" && cd "$$links" && \
	MYPYPATH="$$links" "$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" \
		--cache-dir "$(CURDIR)/.mypy_cache" -p optloom
