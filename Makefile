PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-fast lint bench

demo: $(INSTALLED)
	$(BIN)/voiceagents call --output call.wav --voice piper_steady:en_US-john-medium \
		--say "Hello! What is the capital of France?" \
		--say "Which river runs through it?" \
		--say "Thank you, goodbye."

# The slow tests run one at a time, since many of them depend on the real clock.
test: test-fast
	$(BIN)/pytest -m slow --durations 10

test-fast: $(INSTALLED)
	$(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(if $(CLIPS),,$(error Name a folder of recordings: make bench CLIPS=FOLDER))
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python benchmarks/compare.py "$(CLIPS)" $(OPTIONS)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
