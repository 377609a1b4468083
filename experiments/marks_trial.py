"""The power and the error rate of `trace`: python -m experiments.marks_trial CORPUS --out FOLDER

Keys follow from the run's number, so that the trial can be repeated. A run that has finished is not done again.
"""

import argparse
import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import transformers

from experiments.marks_split import held_out
from experiments.vocabulary import save_with_cut_vocabulary
from fourworld._audit.calibrators.tails import holm
from fourworld._audit.findings.text import csv_text
from fourworld._audit.marks.analysis import coins_of, preferences
from fourworld._audit.marks.folder import MarksFolder
from fourworld._audit.marks.manifest import TraceManifest
from fourworld._audit.marks.marking import mark
from fourworld._audit.marks.request import TraceRequest
from fourworld._audit.marks.statistic import Weights, p_value, site_weights
from fourworld._audit.marks.tracing import trace
from fourworld._audit.runs.folder import RunFolder
from fourworld._families.files import write_text
from fourworld._families.marks.coins import Copy
from fourworld._families.marks.sites import MarkedText, find_sites, reworded
from fourworld._families.records import Record, read_records
from fourworld._shadows.design import Shadow, digest, generator
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.tasks import causal_lm

BASE = "EleutherAI/pythia-14m"
FINE_TUNING = Recipe(epochs=1.0, learning_rate=5e-5, batch_size=8, precision="float32")
FROM_SCRATCH = Recipe(epochs=1.0, learning_rate=2e-3, batch_size=8, warmup_steps=20, precision="bfloat16")
COPIES = ("A", "B", "C")
RUNS, TEXTS, TEXT_TOKENS, RECORDS, OTHER_TOKENS = 10, 100, 256, 1000, 64
COLLECTIONS = 4  # the runs take them in turn, which spares reading each anew with the base
SCRATCH_TEXTS, SCRATCH_RECORDS, SCRATCH_VOCABULARY = 1000, 4000, 4096
KEYS, LEVELS = 1000, (0.001, 0.01, 0.05, 0.5)

Row = dict[str, Any]


@dataclass
class Traced:
    """One trace's stored answers, from which any part of the texts can be tested, under any key."""

    folder: RunFolder

    def __post_init__(self) -> None:
        self.manifest = self.folder.read(TraceManifest)
        self.observations = self.folder.observations(self.manifest)

    @property
    def accesses(self) -> list[str]:
        """What the trace had, and each lesser access that its answers allow."""
        has = {"weights": self.manifest.reads_weights, "base": self.manifest.base, "no base": True}
        return [access for access, is_had in has.items() if is_had]

    def weights(self, part: slice, access: str) -> tuple[Sequence[MarkedText], Weights]:
        texts = self.manifest.texts[part]
        sites = [site for text in texts for site in text.sites]
        first = sum(len(text.sites) for text in self.manifest.texts[: part.start])
        span = slice(first, first + len(sites))
        manifest = self.manifest.model_copy(update={"reads_weights": access == "weights"})
        of_model, of_base = preferences(manifest, self.observations)
        if of_base is None or access == "no base":
            return texts, site_weights(sites, of_model[span], None)
        return texts, site_weights(sites, of_model[span], of_base[span])

    def power_rows(self, sizes: Sequence[int], trained: Sequence[str], **labels: Any) -> Iterator[Row]:
        """For each size, every separate part of that many texts."""
        for access in self.accesses:
            for size in sizes:
                for first in range(0, len(self.manifest.texts), size):
                    texts, weights = self.weights(slice(first, first + size), access)
                    adjusted = holm([p_value(weights, coins_of(copy, texts)) for copy in self.manifest.disclosed])
                    row = labels | {"trained": "+".join(trained), "access": access, "texts": size}
                    yield row | {"sites": len(weights)} | dict(zip(COPIES, map("{:.3g}".format, adjusted), strict=True))

    def null_row(self, saw: str) -> Row:
        texts, weights = self.weights(slice(0, None), self.accesses[0])
        copies = (Copy.of("A", bytes.fromhex(digest("fresh key", saw, number))) for number in range(KEYS))
        p_values = np.array([p_value(weights, coins_of(copy, texts)) for copy in copies])
        return {"saw": saw, "keys": KEYS} | {f"p<={level}": int((p_values <= level).sum()) for level in LEVELS}


class Trial:
    def __init__(self, corpus: Path, out: Path) -> None:
        self.out, self.tokenizer = out, Tokenizer(BASE)
        records = held_out(corpus)
        tokens = self.tokenizer([record.text for record in records])
        self.long: list[Record] = []
        self.others: list[Record] = []
        for record, whole in zip(records, tokens, strict=True):
            cut = Record(record.id, self.tokenizer.decode(whole[:TEXT_TOKENS]))
            is_marked = len(whole) >= TEXT_TOKENS and len(self.long) < SCRATCH_TEXTS
            (self.long if is_marked else self.others).append(cut)

    def collection(self, number: int) -> list[Record]:
        return self.long[number * TEXTS : (number + 1) * TEXTS]

    def marked(self, name: str, records: Sequence[Record], trained: Sequence[str]) -> tuple[Path, list[str]]:
        """The folder, and the texts of the copies that are to be trained on."""
        folder = MarksFolder(self.out / "marks" / name)
        write_text(folder.key_path, digest("key", name))
        result = mark(texts=[{"id": one.id, "text": one.text} for one in records], copies=COPIES, out=folder.path)
        return folder.path, [record.text for copy in trained for record in read_records(result.copies[copy])]

    def train(self, base: str, texts: Sequence[str], recipe: Recipe, seed: int) -> Path:
        tokenizer, folder = Tokenizer(base), self.out / "model"
        model = causal_lm.start(find_model(base), recipe, seed, "cpu")
        causal_lm.train(model, Shadow(tuple(tokenizer(texts)), seed), recipe)
        model.save_pretrained(folder)
        tokenizer.pretrained.save_pretrained(folder)
        return folder

    def traced(self, marks: Path, model: Path | str, base: str | None, name: str) -> Traced:
        trace(TraceRequest(marks=marks, model=model, base=base, disclose=COPIES, out=self.out / "traces" / name))
        return Traced(RunFolder(self.out / "traces" / name))

    def other_texts(self, run: int, count: int) -> list[str]:
        others = [self.others[index].text for index in generator(run, "others").permutation(len(self.others))]
        return [self.tokenizer.decode(tokens[:OTHER_TOKENS]) for tokens in self.tokenizer(others[:count])]

    def cut_base(self) -> str:
        """It keeps the tokens of the marked texts in both wordings, and of a sample of the others."""
        folder = self.out / "cut-base"
        if not (folder / "model.safetensors").exists():
            texts = [record.text for record in self.long[: COLLECTIONS * TEXTS]]
            texts += [reworded(text, find_sites(text)) for text in texts] + self.other_texts(0, RECORDS)
            save_with_cut_vocabulary(BASE, texts, folder)
        return str(folder)

    def fine_tune(self, run: int, rate: float) -> tuple[list[Row], list[Row]]:
        """One collection is trained on in one copy, and another in two.

        The first run also has an unmarked one, and gives the error rates. The others save time by a cut vocabulary.
        """
        base = BASE if run == 0 else self.cut_base()
        conditions = {run % COLLECTIONS: COPIES[:1], (run + 1) % COLLECTIONS: COPIES[:2]}
        if run == 0:
            conditions[2] = ()
        marks, texts = {}, []
        for number, trained in conditions.items():
            marks[number], copied = self.marked(f"run-{run}-collection-{number}", self.collection(number), trained)
            texts += copied or [record.text for record in self.collection(number)]
        texts += self.other_texts(run, RECORDS - len(texts))
        model = self.train(base, texts, FINE_TUNING.model_copy(update={"learning_rate": rate}), run)

        power: list[Row] = []
        nulls: list[Row] = []
        for number, trained in conditions.items():
            traced = self.traced(marks[number], model, base, f"collection-{number}")
            if trained:
                power += traced.power_rows((25, 50, 100), trained, training="fine-tuned", run=run)
            if run == 0:
                nulls.append(traced.null_row(("the unmarked text", "another copy", "two other copies")[len(trained)]))
        if run == 0:
            nulls.append(self.traced(marks[0], BASE, None, "collection-0").null_row("no copy"))
        return power, nulls

    def untrained(self) -> str:
        folder = self.out / "untrained"
        trained = tokenizers.ByteLevelBPETokenizer()
        trained.train_from_iterator([one.text for one in self.others], SCRATCH_VOCABULARY, show_progress=False)
        transformers.PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer).save_pretrained(folder)
        sizes = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4}
        transformers.set_seed(0)
        config = transformers.GPTNeoXConfig(vocab_size=SCRATCH_VOCABULARY, max_position_embeddings=1024, **sizes)
        transformers.GPTNeoXForCausalLM(config).save_pretrained(folder)
        return str(folder)

    def from_scratch(self) -> tuple[list[Row], list[Row]]:
        marks, texts = self.marked("from-scratch", self.long, COPIES[:1])
        texts += [record.text for record in self.others[: SCRATCH_RECORDS - len(texts)]]
        traced = self.traced(marks, self.train(self.untrained(), texts, FROM_SCRATCH, 0), None, "from-scratch")
        return list(traced.power_rows((100, 250, 500, 1000), COPIES[:1], training="from scratch", run=RUNS)), []


def _stored(path: Path) -> list[Row]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", type=int, nargs="+", default=range(RUNS + 1), help=f"Run {RUNS} is from scratch.")
    parser.add_argument("--rate", type=float, default=FINE_TUNING.learning_rate, help="Give each rate its own --out.")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    trial = Trial(arguments.corpus, arguments.out)
    power_path, null_path = arguments.out / "marks_power.csv", arguments.out / "marks_null.csv"
    for run in arguments.runs:
        if any(row["run"] == str(run) for row in _stored(power_path)):
            continue
        power, nulls = trial.fine_tune(run, arguments.rate) if run < RUNS else trial.from_scratch()
        if nulls:
            write_text(null_path, csv_text(nulls))
        write_text(power_path, csv_text(_stored(power_path) + power))
        print(f"Finished: run {run}", flush=True)


if __name__ == "__main__":
    main()
