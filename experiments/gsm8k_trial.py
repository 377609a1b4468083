"""Does SmolLM2-1.7B-Instruct show a trace of GSM8K's training questions? The plan below was fixed before any reading.

Questions are read as plain text, and only the shortest, to fit a CPU. The limit is the least number of tokens that
admits `CONTROLS` test questions, and it holds for both splits.
1. `CLAIMS` training questions, drawn at random, are audited with all those test questions as controls.
2. The same test questions are split at random into claims and controls, and audited on the readings of the first audit.
The reference is the next longer test questions. Each audit's outcome is the collection's p-value at `ALPHA`. The number
of claims that are found and the AUC only describe it.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoConfig

import fourworld
from experiments.blind_trial import RESULTS
from experiments.large_models import measured_audit
from fourworld._audit.claims.request import AuditRequest
from fourworld._audit.claims.run import Audit
from fourworld._audit.findings.text import csv_text
from fourworld._families.files import write_text
from fourworld._families.records import read_records
from fourworld._families.search import unrelated
from fourworld._shadows.design import generator
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import Observation
from fourworld._shadows.store import Store

MODEL, BASE = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-1.7B"
CLAIMS, CONTROLS, REFERENCE_TOKENS, ALPHA = 200, 100, 4096, 0.05

Records = list[dict[str, str]]


def _drawn(path: Path) -> tuple[Records, Records, Records]:
    """Training questions, test questions and the reference."""
    records = read_records(path)
    tokens = Tokenizer(MODEL)([record.text for record in records])
    shuffled = generator(0, "gsm8k").permutation(len(records)).tolist()
    train, test = ([place for place in shuffled if split in records[place].id] for split in ("train", "test"))
    shortest_first = sorted(test, key=lambda place: len(tokens[place]))
    limit = len(tokens[shortest_first[CONTROLS - 1]])
    claims = [place for place in train if len(tokens[place]) <= limit][:CLAIMS]
    controls = [place for place in test if len(tokens[place]) <= limit]

    longer = shortest_first[len(controls) :]
    audited = tuple(tokens[place] for place in claims + controls)
    longer = [longer[index] for index in unrelated(audited, [tokens[place] for place in longer])]
    reference = longer[: np.cumsum([len(tokens[place]) for place in longer]).searchsorted(REFERENCE_TOKENS)]

    def rows(places: Sequence[int]) -> Records:
        return [{"id": records[place].id, "text": records[place].text} for place in places]

    return rows(claims), rows(controls), rows(reference)


def _jobs(options: dict[str, Any]) -> list[Job]:
    """Of the model and of its base."""
    audit = Audit(AuditRequest(**options))
    asked, modality = audit.plan.asked, audit.modality
    return [modality.audited(asked, audit.recipes[0])[0], Job(modality.base, replace(asked, weights=None))]


def _share_answers(first: dict[str, Any], second: dict[str, Any], store: Store) -> None:
    """A query's answers depend on the reference, and on no other query."""
    for done, wanted in zip(_jobs(first), _jobs(second), strict=True):
        assert done.query_set.weights == wanted.query_set.weights
        answers, queries = Observation(**store.observation(done.key)), wanted.query_set.queries
        positions = answers.positions(done.query_set.index[query] for query in queries)
        per_token = answers[0].arrays().keys() - {"offsets"}
        arrays = answers.arrays() | {name: getattr(answers, name)[positions] for name in per_token}
        store.put_observation(wanted.key, arrays | {"offsets": np.cumsum([0] + [len(query) - 1 for query in queries])})


def _figures(name: str, result: fourworld.AuditResult) -> dict[str, Any]:
    p_values = np.array([claim.exposure.p_value or 1 for claim in result.claims])
    controls = result.sizes["controls"]
    return {
        "claims": name,
        "n": len(p_values),
        "controls": controls,
        "collection_p_value": result.collection.p_value,
        "at_least": result.collection.at_least,
        "found": int((p_values <= ALPHA).sum()),
        "auc": round(float((1 - p_values).mean() * (controls + 1) / controls), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="with ids that say train or test")
    parser.add_argument("--out", type=Path, default=Path("runs/gsm8k"))
    arguments = parser.parse_args()
    train, test, reference = _drawn(arguments.questions)
    store, half = Store(arguments.out / "store"), len(test) // 2
    common: dict[str, Any] = {"model": MODEL, "base": BASE, "corpus": reference, "shadows": 0, "alpha": ALPHA}
    common["store"] = store.root
    first = common | {"claims": train, "controls": test, "out": arguments.out / "train"}
    second: dict[str, Any] = common | {"claims": test[:half], "controls": test[half:], "out": arguments.out / "test"}

    tokens = Tokenizer(MODEL)([record["text"] for record in train + test + reference])
    of_train = measured_audit(first, AutoConfig.from_pretrained(BASE), sum(map(len, tokens)))
    _share_answers(first, second, store)
    figures = csv_text([_figures("training", of_train), _figures("test", fourworld.audit(**second))])
    write_text(RESULTS / "trial_gsm8k.csv", figures)
    print(figures)


if __name__ == "__main__":
    main()
