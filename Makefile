# Needs Python 3.11 or newer. To choose one: make demo PYTHON=python3.12
PYTHON ?= python3

BIN := .venv/bin
PINS := constraints.txt
PIP = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check
UV = $(@D)/bin/uv pip install --quiet --system-certs --python $(@D)
# uv is several times as fast, but only pip knows of a private index in pip's own settings.
install = @echo "Installing into $(@D)"; { $(PIP) uv && $(UV) $(1); } || $(PIP) $(1)
DEMO := --warehouse build/demo
BENCH := .[bench,dask]
VENVS := bench floors lock superset

.PHONY: help demo test soak simulate floors lint docs bench superset lock

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1	/p' Makefile

demo: .venv/.runtime | build/.gitignore ## Ingest examples/, and answer a week's questions from it
	$(BIN)/runlake ingest examples/logs/simulated examples/logs/clients $(DEMO)
	$(BIN)/runlake sql $(DEMO) < examples/compare.sql
	@printf '\nDid a learning rate win, or is it seed noise?\n'
	$(BIN)/runlake compare sweep --metric reward $(DEMO)
	@printf '\nWhich checkpoint do we ship?\n'
	$(BIN)/runlake checkpoints hacked $(DEMO)
	@printf '\nIs a reward being hacked?\n'
	$(BIN)/runlake findings --kind reward_hacking $(DEMO)
	@printf '\nWhat is it paying for?\n'
	$(BIN)/runlake completions hacked --step 30 --limit 2 $(DEMO)
	@printf '\nNext, try: %s\n' "$(BIN)/runlake findings $(DEMO)"

# More workers than a small machine has cores, because many tests wait for a server.
TEST := $(BIN)/python -m pytest --numprocesses 3 --dist worksteal
test: .venv/.dev ## Run the tests but the slowest, which ARGS="-m slow" runs; ARGS go to pytest
	$(TEST) -m "not slow" $(ARGS)

soak: .venv/.dev ## Run all the tests with their long variants, and a kill at every write
	RUNLAKE_TEST_SOAK=3 $(TEST) $(ARGS)

simulate: .venv/.dev ## Check 10,000 simulated trainings; ARGS="COUNT FIRST_SEED" for others
	$(BIN)/python -m tests.simulation $(or $(ARGS),10000 0)

# Only the floors are pinned. The test tools declare none, and are installed around them.
floors: build/floors-venv/.floors ## Run the tests on the lowest declared versions; ARGS go to pytest
	build/floors-venv/bin/python -m pytest $(ARGS)

lint: .venv/.dev ## Check style, formatting, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev ## Regenerate the reference pages
	$(BIN)/python -m docs.generate

# An environment of its own, because the baselines need pandas.
bench: build/bench-venv/.bench ## Run the benchmarks; ARGS go to them
	build/bench-venv/bin/python -m benchmarks $(ARGS)

# An environment of its own, because Superset pins old versions of pyarrow and others.
superset: .venv/.dev build/superset-venv/.superset ## Test the dashboard in a real Superset; ARGS go to pytest
	RUNLAKE_TEST_SUPERSET=build/superset-venv/bin $(BIN)/python -m pytest tests/dashboard/check_superset.py $(ARGS)

lock: build/lock-venv/pyvenv.cfg ## Pin what pyproject.toml needs; ARGS=--upgrade renews all pins
	build/lock-venv/bin/python -m pip install --quiet uv
	build/lock-venv/bin/uv pip compile pyproject.toml --all-extras --universal \
		--python-version 3.11 --no-annotate --custom-compile-command "make lock" \
		--quiet --output-file $(PINS) $(ARGS)

.venv/.runtime: pyproject.toml $(PINS) | .venv/pyvenv.cfg
	$(call install,--constraint $(PINS) --editable .)
	@touch $@

# Only the notebook example sees pandas. Arrow would import it in each process that a test starts.
.venv/.dev: pyproject.toml $(PINS) | .venv/pyvenv.cfg
	$(call install,--constraint $(PINS) --editable ".[dev]")
	$(call install,--constraint $(PINS) --no-deps --upgrade --target $(@D)/for-notebook pandas)
	@touch $@ .venv/.runtime

build/bench-venv/.bench: pyproject.toml $(PINS) | build/bench-venv/pyvenv.cfg
	$(call install,--constraint $(PINS) --editable "$(BENCH)")
	@touch $@

build/superset-venv/.superset: tests/dashboard/superset-requirements.txt | build/superset-venv/pyvenv.cfg
	$(call install,--requirement $<)
	@touch $@

build/floors-venv/.floors: pyproject.toml | build/floors-venv/pyvenv.cfg
	$(PIP) uv
	$(@D)/bin/uv pip compile pyproject.toml --extra dask --resolution lowest-direct --no-deps --upgrade \
		--python $(@D) --quiet --output-file $(@D)/floors.txt
	$(UV) --constraint $(@D)/floors.txt --editable ".[dev]"
	@touch $@

.venv/pyvenv.cfg $(VENVS:%=build/%-venv/pyvenv.cfg): | build/.gitignore
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "$(PYTHON) is not Python 3.11 or newer. Name one: make PYTHON=python3.12 ..."; exit 1; }
	$(PYTHON) -m venv $(@D) || { rm -f $@; exit 1; }

build/.gitignore:
	@mkdir -p build && echo '*' > $@
