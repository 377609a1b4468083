PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
REUTERS ?= ../shared/data/reuters.jsonl.gz
WIKITEXT ?= ../shared/data/wikitext2.jsonl.gz
CIFAR10 ?= ../shared/data/cifar10.npz
STUDIES := $(basename $(notdir $(wildcard experiments/*.toml)))

.PHONY: install demo test lint bench recall trial leakage-trial image-trial $(STUDIES)

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/fourworld demo --out runs/demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m experiments.benchmarks --cifar10 $(CIFAR10)

recall: $(READY)
	$(BIN)/python -m experiments.recall $(REUTERS)

trial: $(READY)
	$(BIN)/python -m experiments.blind_trial --corpus $(REUTERS)
	$(BIN)/python -m experiments.blind_trial --conditions b

leakage-trial: $(READY)
	$(BIN)/python -m experiments.leakage_trial $(REUTERS) $(WIKITEXT)

image-trial: $(READY)
	$(BIN)/python -m experiments.image_trial $(CIFAR10)

# One store for all studies, so that they share the shadows that they have in common.
$(STUDIES): $(READY)
	$(BIN)/fourworld study experiments/$@.toml --out runs/$@ --store runs/store
