"""The power and the error rate of `trace`: python -m experiments.marks_trial CORPUS --out FOLDER

Ten publishers each mark a site in three batches for 20 channels, under keys of their own. One channel's copy of each
site is extracted with trafilatura, and one model is trained on several sites. Keys follow from the publishers'
numbers, so that the trial can be repeated. A step that has finished is not done again.
"""

import argparse
import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import regex
import tokenizers
import trafilatura
import transformers
from numpy.typing import NDArray

import fourworld
from experiments.marks_split import held_out
from experiments.vocabulary import save_with_cut_vocabulary
from fourworld._audit.calibrators.tails import holm
from fourworld._audit.findings.text import csv_text
from fourworld._audit.marks.analysis import preferences
from fourworld._audit.marks.folder import MarksFolder
from fourworld._audit.marks.manifest import TraceManifest
from fourworld._audit.marks.statistic import Values, p_value, site_weights
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.files import write_text
from fourworld._families.marks.batches import texts_of
from fourworld._families.marks.coins import Copy
from fourworld._families.marks.sites import MarkedText, Site, reworded
from fourworld._families.records import read_records
from fourworld._shadows.design import Shadow, digest, generator
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.tasks import causal_lm

BASE = "EleutherAI/pythia-14m"
FINE_TUNING = Recipe(epochs=1.0, learning_rate=5e-5, batch_size=8, precision="float32")
FROM_SCRATCH = Recipe(epochs=1.0, learning_rate=2e-3, batch_size=8, warmup_steps=20, precision="bfloat16")
PUBLISHERS, BATCH_ENDS, TEXT_TOKENS = 10, (0.25, 0.5, 1), 256
EDITED_PAGES = 5  # of each batch, which get their last paragraph only with the next one
CHANNELS = [f"channel-{number}" for number in range(20)]  # the first is trained on
SIZES, ALPHA, FRESH_KEYS, LEVELS = (25, 50, 100, 250, 500, 1000), 0.01, 1000, (0.001, 0.01, 0.05, 0.5)
SCRATCH_VOCABULARY, VOCABULARY_TEXTS = 4096, 200
PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>News</title></head><body>
<nav><ul><li><a href="/">Home</a></li><li><a href="/faq">Questions that readers often ask</a></li></ul></nav>
<main><article>
{}
</article></main>
<footer><p>However, no part may be copied until we have agreed. All rights reserved.</p></footer>
</body></html>
"""

Row = dict[str, Any]


class Training(NamedTuple):
    pages: int  # of each publisher
    together: int  # publishers in one model
    share: float  # of each in the training set's tokens
    other_tokens: int  # at which the other texts are cut


TRAININGS = {
    "tenth": Training(pages=50, together=5, share=0.1, other_tokens=64),
    "hundredth": Training(pages=50, together=10, share=0.01, other_tokens=256),
    "crowded": Training(pages=100, together=10, share=0.1, other_tokens=256),
    "scratch": Training(pages=100, together=10, share=0.03, other_tokens=256),
}


def page(text: str, *, is_draft: bool) -> str:
    paragraphs = regex.split(r"(?<=[a-z]{3}\.) (?=[A-Z])", text)  # a news agency's are single sentences
    shown = paragraphs[:-1] if is_draft and len(paragraphs) > 1 else paragraphs
    return PAGE.format("\n".join(f"<p>{html.escape(one)}</p>" for one in shown))


@dataclass
class Answered:
    """The sites of all publishers end to end, from which any part of the pages can be tested."""

    sites: list[Site]
    pages: NDArray[np.int64]  # (sites,): the number of each one's page
    coins: NDArray[np.bool_]  # (channels, sites)
    training: Training

    @classmethod
    def of(cls, folders: Sequence[MarksFolder], training: Training) -> Self:
        sites: list[Site] = []
        pages, coins = [], []
        for folder in folders:
            marks = folder.marks()
            for text in texts_of(marks.batches):
                sites += text.sites
                pages += [int(Path(text.id).stem)] * len(text.sites)
            coins.append([channel.coins(marks.batches) for channel in folder.channels(marks)])
        return cls(sites, np.array(pages), np.concatenate(coins, axis=1), training)

    def _weights(self, part: NDArray[np.int64], of_model: Values, of_base: Values | None) -> NDArray[np.int64]:
        return site_weights([self.sites[at] for at in part], of_model[part], None if of_base is None else of_base[part])

    def power_rows(self, of_model: Values, of_base: Values | None) -> Iterator[Row]:
        """For each size, every separate part of that many pages. A publisher's own pages give its `trace`."""
        in_a_model = self.training.together * self.training.pages
        for size, start in product(SIZES, range(0, PUBLISHERS * self.training.pages, in_a_model)):
            for first in range(start, start + in_a_model - size + 1, size):
                part = np.flatnonzero((first <= self.pages) & (self.pages < first + size))
                weights = self._weights(part, of_model, of_base)
                right, *wrong = holm([p_value(weights, coins[part]) for coins in self.coins])
                yield {"pages": size, "sites": len(part), "right": f"{right:.3g}", "least_wrong": f"{min(wrong):.3g}"}

    def null_row(self, of_model: Values, of_base: Values | None) -> Row:
        """On the first publisher's sites, under keys that the model never met."""
        part = np.flatnonzero(self.pages < self.training.pages)
        weights, text = self._weights(part, of_model, of_base), MarkedText("", "", (self.sites[0],) * len(part))
        copies = (Copy.of("A", bytes.fromhex(digest("fresh key", number))) for number in range(FRESH_KEYS))
        p_values = np.array([p_value(weights, copy.coins(text)) for copy in copies])
        return {"keys": FRESH_KEYS} | {f"p<={level}": int((p_values <= level).sum()) for level in LEVELS}


def answers(traces: Sequence[Path], *, reads_weights: bool) -> tuple[Values, Values | None]:
    """The model's preferences and the base's, of several traces end to end."""
    of_model, of_base = [], []
    for folder in map(RunFolder, traces):
        manifest = folder.read(TraceManifest)
        assert manifest.reads_weights or not reads_weights
        one, other = preferences(
            manifest.model_copy(update={"reads_weights": reads_weights}), folder.observations(manifest)
        )
        of_model.append(one)
        of_base += [] if other is None else [other]
    return np.concatenate(of_model), np.concatenate(of_base) if of_base else None


class Trial:
    def __init__(self, corpus: Path, out: Path, pages: int) -> None:
        self.pages = pages
        self.out, tokenizer, records = out, Tokenizer(BASE), held_out(corpus)
        tokens = tokenizer([record.text for record in records])
        long = [(one.id, whole) for one, whole in zip(records, tokens, strict=True) if len(whole) >= TEXT_TOKENS]
        articles = {name: tokenizer.decode(whole[:TEXT_TOKENS]) for name, whole in long[: PUBLISHERS * pages]}
        others = [" ".join(one.text.split()) for one in read_records(corpus, is_corpus=True) if one.id not in articles]
        self.others = [others[index] for index in generator(0, "others").permutation(len(others))]
        self.folders = [self.publish(number, list(articles.values())) for number in range(PUBLISHERS)]

    def publish(self, number: int, articles: Sequence[str]) -> MarksFolder:
        folder, site = MarksFolder(self.out / f"marks-{number}"), self.out / f"site-{number}"
        if len(folder.committed()) < len(BATCH_ENDS):
            write_text(folder.key_path, digest("key", number))
            for end in (int(share * self.pages) for share in BATCH_ENDS):
                for index in range(end):
                    is_draft, name = end < self.pages and index >= end - EDITED_PAGES, number * self.pages + index
                    write_text(site / f"{name}.html", page(articles[name], is_draft=is_draft))
                fourworld.mark(texts=site, copies=CHANNELS, out=folder.path)
        return folder

    def crawled(self, folders: Sequence[MarksFolder]) -> list[str]:
        pages = [path for folder in folders for path in sorted((folder.copies_path / CHANNELS[0]).iterdir())]
        return [text for path in pages if (text := trafilatura.extract(path.read_text("utf-8")))]

    def marked_texts(self, folders: Sequence[MarksFolder]) -> list[MarkedText]:
        return [text for folder in folders for text in texts_of(folder.marks().batches)]

    def cut_base(self) -> str:
        """It keeps the tokens of the marked texts in both wordings, and of a sample of the others."""
        folder = self.out / "cut-base"
        if not (folder / "model.safetensors").exists():
            marked = self.marked_texts(self.folders)
            texts = [one for text in marked for one in (text.text, reworded(text.text, text.sites))]
            save_with_cut_vocabulary(BASE, texts + self.others[:VOCABULARY_TEXTS], folder)
        return str(folder)

    def untrained(self) -> str:
        folder = self.out / "untrained"
        trained = tokenizers.ByteLevelBPETokenizer()
        trained.train_from_iterator(self.others, SCRATCH_VOCABULARY, show_progress=False)
        transformers.PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer).save_pretrained(folder)
        sizes = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4}
        transformers.set_seed(0)
        config = transformers.GPTNeoXConfig(vocab_size=SCRATCH_VOCABULARY, max_position_embeddings=1024, **sizes)
        transformers.GPTNeoXForCausalLM(config).save_pretrained(folder)
        return str(folder)

    def model(self, training: str, publisher: int) -> Path:
        _, together, share, other_tokens = TRAININGS[training]
        seed = publisher // together
        folder = self.out / training / f"model-{seed}"
        if (folder / "tokenizer.json").exists():
            return folder
        base, recipe = (self.untrained(), FROM_SCRATCH) if training == "scratch" else (self.cut_base(), FINE_TUNING)
        tokenizer = Tokenizer(base)
        rows = list(tokenizer(self.crawled(self.folders[seed * together : (seed + 1) * together])))
        marked_tokens = sum(map(len, rows))
        missing = marked_tokens / together / share - marked_tokens
        for index in generator(seed, "others").permutation(len(self.others)):
            if missing <= 0:
                break
            rows.append(tokenizer([self.others[index]])[0][:other_tokens])
            missing -= len(rows[-1])
        print(f"{training}: {len(rows):,} texts, {sum(map(len, rows)):,} tokens, {marked_tokens:,} marked", flush=True)
        model = causal_lm.start(find_model(base), recipe, seed, "cpu")
        causal_lm.train(model, Shadow(tuple(rows), seed), recipe)
        model.save_pretrained(folder)
        tokenizer.pretrained.save_pretrained(folder)
        return folder

    def traces(self, training: str) -> list[Path]:
        base = None if training == "scratch" else self.cut_base()
        outs = [self.out / training / f"trace-{number}" for number in range(PUBLISHERS)]
        for number, (folder, out) in enumerate(zip(self.folders, outs, strict=True)):
            if not (out / "report.json").exists():
                model = self.model(training, number)
                result = fourworld.trace(marks=folder.path, model=model, base=base, out=out, alpha=ALPHA)
                print(f"{out.name}: found {[copy.name for copy in result.copies if copy.found]}", flush=True)
        return outs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--trainings", nargs="+", choices=TRAININGS, default=list(TRAININGS))
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    power: list[Row] = []
    nulls: list[Row] = []
    for training in arguments.trainings:
        pages = TRAININGS[training].pages
        trial = Trial(arguments.corpus, arguments.out / f"{pages}-pages", pages)
        answered, traces = Answered.of(trial.folders, TRAININGS[training]), trial.traces(training)
        by_access = {"outputs": answers(traces, reads_weights=False)}
        if training != "scratch":
            by_access["reader"] = answers(traces, reads_weights=True)
        for access, preferred in by_access.items():
            labels = {"training": training, "access": access}
            power += [labels | row for row in answered.power_rows(*preferred)]
            nulls.append(labels | answered.null_row(*preferred))
        write_text(arguments.out / "marks_power.csv", csv_text(power))
        write_text(arguments.out / "marks_null.csv", csv_text(nulls))


if __name__ == "__main__":
    main()
