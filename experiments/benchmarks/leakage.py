"""The whole of `leakage`, with its report, against plain forward passes."""

import time
from collections.abc import Callable
from pathlib import Path

import regex
import torch
import transformers

import fourworld
from experiments.benchmarks.shadows import full_records
from experiments.benchmarks.timing import fresh, seconds
from experiments.stock import stock_log_probs, train_stock
from experiments.trial.targets import BASE, RECIPE
from fourworld._families.chunks import chunks
from fourworld._families.files import write_text
from fourworld._families.labelled import Labelled
from fourworld._families.records import Record, write_records
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.engine.hardware import find_device
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import find_base
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.parts import parts_of, tokens_of
from fourworld._shadows.tasks.text_classifier import OBSERVE_BATCH

RECORDS, SENTENCES = 2000, 400
CLASSIFIER, CLASSIFIER_TOKENS = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", 128


def _compare(plain: Callable[[], object], ours: Callable[[], object]) -> None:
    """In CPU time, in this process."""
    times = []
    for work in (plain, ours):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    print(f"  plain {times[0]:.0f} s; leakage {times[1]:.0f} s\n  RATIO {times[0] / times[1]:.2f}", flush=True)


def _language_model(folder: Path) -> None:
    tokenizer, tokens = Tokenizer(BASE), full_records(BASE, RECORDS, RECIPE.max_tokens)
    records = [Record(str(number), tokenizer.decode(text)) for number, text in enumerate(tokens)]
    model, members, others, recipe = (folder / name for name in ("model", "in.jsonl", "out.jsonl", "recipe.toml"))
    train_stock(BASE, tokenizer.pretrained, tokens[:16:2], RECIPE, 0).save_pretrained(model)
    write_records(members, records[::2])
    write_records(others, records[1::2])
    write_text(recipe, RECIPE.toml())

    def plain() -> None:
        transformers.logging.disable_progress_bar()
        for name in (model, BASE):
            loaded = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
            stock_log_probs(loaded.to(find_device("auto")), tokens)

    def ours() -> None:
        fourworld.leakage(
            model=model, base=BASE, members=members, nonmembers=others, recipe=recipe, outputs_only=True, out=folder
        )

    plain_time, our_time = seconds(fresh, plain), seconds(fresh, ours)
    print(f"  {len(records)} records: two passes {plain_time:.0f} s; leakage {our_time:.0f} s")
    print(f"  RATIO {plain_time / our_time:.2f}")


def _padded(lengths: list[int]) -> int:
    return sum(len(batch) * max(batch) for batch in chunks(lengths, OBSERVE_BATCH))


def _classifier(folder: Path) -> None:
    """Sentences, whose lengths vary as a real data set's do."""
    paragraphs = state_of_the_union()[-SENTENCES:]
    sentences = [sentence for record in paragraphs for sentence in regex.split(r"(?<=[.?!]) ", record.text)][:SENTENCES]
    rows = [{"text": text, "label": number // 2 % 2} for number, text in enumerate(sentences)]
    source, tokenizer = find_base(CLASSIFIER, "text_classifier"), Tokenizer(CLASSIFIER)
    tokens = [record[:CLASSIFIER_TOKENS] for record in tokenizer(sentences)]

    @torch.no_grad()
    def plain() -> None:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(source.folder)
        for batch in chunks(sentences, OBSERVE_BATCH):
            options = {"padding": True, "truncation": True, "max_length": CLASSIFIER_TOKENS, "return_tensors": "pt"}
            model(**tokenizer.pretrained(batch, **options))

    def ours() -> None:
        out = folder / "classifier"
        fourworld.leakage(model=CLASSIFIER, members=rows[::2], nonmembers=rows[1::2], out=out, device="cpu", jobs=1)

    parts = parts_of(Job(source, QuerySet(tuple(Labelled(record, 0) for record in tokens))), "cpu")
    lengths, by_length = list(map(len, tokens)), sum(_padded(tokens_of(part.job.query_set)) for part in parts)
    print(f"  {CLASSIFIER}, on {len(rows)} sentences")
    print(f"  {sum(lengths)} tokens are padded to {_padded(lengths)} as they come, and to {by_length} by length")
    _compare(plain, ours)


def run(folder: Path, cifar10: Path) -> None:
    transformers.logging.disable_progress_bar()
    _language_model(folder)
    _classifier(folder)
