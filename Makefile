PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Data sets go in data/, which git ignores; docs/results.md lists them. The studies in experiments/*.toml always read
# from data/, so make it a link if the files lie elsewhere. DATA moves it for the other targets.
DATA ?= data
RUNS ?= runs
REUTERS ?= $(DATA)/reuters.jsonl.gz
WIKITEXT ?= $(DATA)/wikitext2.jsonl.gz
SST2 ?= $(DATA)/sst2_sentences.jsonl.gz
CIFAR10 ?= $(DATA)/cifar10.npz
# Files are taken in their own order, which has the long ones first, so that both processes end together.
PARALLEL := --numprocesses 2 --dist loadfile --no-loadscope-reorder
# Readers, the miner, the design, statistics on planted truths, known answers and stored folders. None trains a shadow.
QUICK_TESTS := $(addprefix tests/families/test_,chat.py folders.py images.py miner.py records.py tables.py) \
	tests/shadows/test_design.py \
	$(addprefix tests/audit/test_,calibrators.py evidence.py known_answers.py ranks.py stored.py) \
	-k 'not meta_classifier and not a_newer_format'
STUDIES := $(basename $(notdir $(wildcard experiments/*.toml)))

.PHONY: install demo test test-quick test-lowest lint bench recall search-trial marks-trial trial trial-defaults trial-distilgpt2 trial-works trial-smollm2 reader-trial extract-trial leakage-trial classifier-trial image-trial $(STUDIES)

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv --upgrade-deps .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/fourworld demo --out $(RUNS)/demo

test: $(READY)
	$(BIN)/pytest $(PARALLEL)

test-quick: $(READY)
	$(BIN)/pytest $(PARALLEL) $(QUICK_TESTS)

# The wheel, with each dependency at its lower bound.
test-lowest:
	$(PYTHON) -m venv build/lowest
	grep -oE '"[a-z][a-z0-9_-]*(\[[a-z]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' \
		| grep -v setuptools > build/lowest.txt
	build/lowest/bin/pip install --quiet --no-compile --constraint build/lowest.txt '.[dev]'
	build/lowest/bin/pytest $(PARALLEL)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m experiments.benchmarks --cifar10 $(CIFAR10)

search-trial: $(READY)
	$(BIN)/python -m experiments.search_trial $(REUTERS) $(WIKITEXT)

recall: $(READY)
	$(BIN)/python -m experiments.recall $(REUTERS)

marks-trial: $(READY)
	$(BIN)/python -m experiments.marks_trial $(REUTERS) --out $(RUNS)/marks

trial: $(READY)
	$(BIN)/python -m experiments.blind_trial --corpus $(REUTERS) --out $(RUNS)/trial
	$(BIN)/python -m experiments.blind_trial --conditions b --out $(RUNS)/trial

trial-defaults: $(READY)
	$(BIN)/python -m experiments.blind_trial --ground defaults --corpus $(REUTERS) --out $(RUNS)/trial --conditions a

trial-distilgpt2: $(READY)
	$(BIN)/python -m experiments.blind_trial --ground distilgpt2 --corpus $(REUTERS) --out $(RUNS)/trial \
		--conditions a --shadows 16
	$(BIN)/python -m experiments.blind_trial --ground distilgpt2-defaults --corpus $(REUTERS) --out $(RUNS)/trial \
		--conditions b

trial-works: $(READY)
	$(BIN)/python -m experiments.blind_trial --ground works --corpus $(REUTERS) --out $(RUNS)/trial \
		--conditions b changed --shadows 16

trial-smollm2: $(READY)
	$(BIN)/python -m experiments.blind_trial --ground smollm2 --corpus $(REUTERS) --out $(RUNS)/trial \
		--conditions b --shadows 16

reader-trial: $(READY)
	$(BIN)/python -m experiments.reader_trial $(REUTERS) --out $(RUNS)/reader
	$(BIN)/python -m experiments.reader_trial $(REUTERS) --out $(RUNS)/reader --base distilgpt2
	$(BIN)/python -m experiments.reader_trial $(REUTERS) --out $(RUNS)/reader --base distilgpt2 --lora --size 2000 \
		--outsiders 240 --controls 199 --corpus-records 1000 --conditions exposure
	$(BIN)/python -m experiments.reader_trial $(REUTERS) --out $(RUNS)/reader --base distilgpt2 --lora --size 2000 \
		--outsiders 60 --controls 199 --corpus-records 1000 --conditions merged-bfloat16
	$(BIN)/python -m experiments.reader_trial $(DATA)/ag_news.jsonl.gz --out $(RUNS)/reader --least-tokens 32 \
		--conditions exposure
	$(BIN)/python -m experiments.reader_trial $(REUTERS) --out $(RUNS)/reader --seed 2 --size 20000 \
		--outsiders 240 --controls 199 --conditions forecast exposure
	$(BIN)/python -m experiments.reader_trial $(REUTERS) --out $(RUNS)/reader --seed 2 --size 2000 --blocks \
		--members 150 --outsiders 100 --controls 199 --conditions forecast exposure
	$(BIN)/python -m experiments.reader_trial $(REUTERS) --out $(RUNS)/reader --seed 2 --size 2000 --base smollm2 --lora \
		--members 100 --outsiders 60 --controls 99 --corpus-records 300 --conditions forecast exposure
	$(BIN)/python -m experiments.reader_trial $(REUTERS) --out $(RUNS)/reader --members 50 --outsiders 200 --controls 199 \
		--corpus-records 300 --conditions sister sister-like-claims sister-like-controls sister-on-controls grandparent

extract-trial: $(READY)
	$(BIN)/python -m experiments.extract_trial $(REUTERS) --seeds 0 1 --out $(RUNS)/extract-trial

leakage-trial: $(READY)
	$(BIN)/python -m experiments.leakage_trial $(REUTERS) $(WIKITEXT)

classifier-trial: $(READY)
	$(BIN)/python -m experiments.classifier_trial $(SST2) --out $(RUNS)/classifier-trial

image-trial: $(READY)
	$(BIN)/python -m experiments.image_trial $(CIFAR10)

# One store for all studies, so that they share the shadows that they have in common.
$(STUDIES): $(READY)
	$(BIN)/fourworld study experiments/$@.toml --out $(RUNS)/$@ --store $(RUNS)/store
