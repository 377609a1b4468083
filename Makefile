PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
REUTERS ?= ../shared/data/reuters.jsonl.gz
STUDIES := $(basename $(notdir $(wildcard experiments/*.toml)))

.PHONY: install demo test lint bench recall trial $(STUDIES)

install: $(READY)

# The published figures were measured with this version of torch.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/fourworld demo --out runs/demo

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m experiments.benchmark

recall: $(READY)
	$(BIN)/python -m experiments.recall $(REUTERS)

trial: $(READY)
	$(BIN)/python -m experiments.blind_trial --corpus $(REUTERS)
	$(BIN)/python -m experiments.blind_trial --conditions a b

# One store for all studies, so that they share the shadows that they have in common.
$(STUDIES): $(READY)
	$(BIN)/fourworld study experiments/$@.toml --out runs/$@ --store runs/store
