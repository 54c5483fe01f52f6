PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
INSTALLED := .venv/installed
PLUGINS := .venv/plugins

.PHONY: demo test test-fast test-plugins lint bench

demo: $(INSTALLED)
	@echo "A synthetic caller rings examples/restaurant.py. The first run downloads the models."
	@$(BIN)/voiceagents call examples/restaurant.py --output call.wav \
		--voice piper_steady:en_GB-cori-high \
		--say "Do you have a table for four people at seven thirty?" \
		--say "Yes, please book it. My name is Emily." \
		--say "I also have a question about my bill." \
		--say "How long does a refund take?" \
		--say "That is all, goodbye."
	@echo "Play call.wav to hear it, or talk to it yourself: $(BIN)/voiceagents serve examples/restaurant.py"

# The slow tests run one at a time, since many of them depend on the real clock.
test: test-fast
	$(BIN)/pytest -m slow --durations 10

test-fast: $(INSTALLED)
	$(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4 --dist worksteal

# LiveKit Agents pins an older `livekit`, so its plugins have an environment, in which rooms are tested too.
test-plugins: $(PLUGINS)/installed
	$(PLUGINS)/bin/pytest tests/plugins/livekit_agents \
		tests/plugins/livekit/test_room.py tests/plugins/livekit/test_phone.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(if $(CLIPS),,$(error Name a folder of recordings: make bench CLIPS=FOLDER))
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python benchmarks/compare.py "$(CLIPS)" $(OPTIONS)

$(INSTALLED): pyproject.toml constraints.txt
	@echo "Installing into .venv, which takes a minute or two."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check \
		--constraint constraints.txt --editable ".[dev]"
	@touch $@

$(PLUGINS)/installed: pyproject.toml tests/plugins/livekit_agents/requirements.txt
	$(PYTHON) -m venv $(PLUGINS)
	$(PLUGINS)/bin/python -m pip install --quiet --editable ".[livekit-plugins,cartesia,deepgram]" \
		--requirement tests/plugins/livekit_agents/requirements.txt
	touch $@
