"""What `search` finds of texts that are planted in a real corpus, and what it finds where nothing was planted."""

import argparse
import random
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import fourworld
from fourworld._audit.report.search_files import finding
from fourworld._families.records import Record, read_records

SEED, CLAIMS_EACH, LEAST_WORDS, HELD_OUT = 0, 100, 100, 1000
FOOTER = "Sign up today for our free morning newsletter, and never miss a story from our newsroom again."
FINDINGS = ("exact copy", "copy", "relative", "excerpt", "stock passage", "not found")

Plant = Callable[[str, random.Random], list[str]]  # gives the texts to put in the corpus


def _retyped(text: str, rng: random.Random) -> list[str]:
    """In capitals and narrow columns, with long words hyphenated and other quote marks."""
    words = [f"{word[:4]}-\n{word[4:]}" if len(word) > 9 and word.isalpha() else word for word in text.split()]
    return [textwrap.fill(" ".join(words), 40, replace_whitespace=False).upper().replace('"', "”").replace("'", "’")]


def _edited(share: float, text: str, rng: random.Random) -> list[str]:
    words = text.split()
    for place in rng.sample(range(len(words)), round(share * len(words))):
        words[place] = "changed"
    return [" ".join(words)]


def _quoted(count: int, text: str, rng: random.Random) -> list[str]:
    words = [word for word in text.split() if any(map(str.isalnum, word))]
    start = rng.randrange(len(words) - count)
    return [" ".join(words[start : start + count])]


def _in_thirds(text: str, rng: random.Random) -> list[str]:
    words = text.split()
    return [" ".join(words[third * len(words) // 3 : (third + 1) * len(words) // 3]) for third in range(3)]


CONDITIONS: dict[str, Plant] = {
    "Whole": lambda text, rng: [text],
    "In capitals and hyphenated columns": _retyped,
    "One word in 20 changed": partial(_edited, 1 / 20),
    "One word in 5 changed": partial(_edited, 1 / 5),
    "Two words in 5 changed": partial(_edited, 2 / 5),
    "12 words quoted": partial(_quoted, 12),
    "Split over three records": _in_thirds,
    "Not planted": lambda text, rng: [],
}


def _search(claims: list[str], corpus: list[str]) -> fourworld.SearchResult:
    with tempfile.TemporaryDirectory() as folder:
        return fourworld.search(claims=claims, corpus=corpus, out=folder)


def _print_row(name: str, findings: list[str], covered: list[float]) -> None:
    counts = Counter(findings)
    cells = [name, *(str(counts[one]) for one in FINDINGS), f"{sum(covered) / len(covered):.0%}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def _planted_trial(articles: list[str], texts: list[str], rng: random.Random) -> None:
    """Each planted text lies inside an article. All records end in one footer."""
    claims = rng.sample(texts, CLAIMS_EACH * len(CONDITIONS))
    corpus = list(articles)
    hosts = iter(rng.sample(range(len(corpus)), len(corpus)))
    for number, claim in enumerate(claims):
        for text in list(CONDITIONS.values())[number // CLAIMS_EACH](claim, rng):
            host = next(hosts)
            corpus[host] = f"{corpus[host]}\n{text}\n{corpus[host]}"
    first_unplanted = len(claims) - CLAIMS_EACH
    claims[first_unplanted:] = [f"{claim} {FOOTER}" for claim in claims[first_unplanted:]]
    results = _search(claims, [f"{text} {FOOTER}" for text in corpus]).claims
    for number, name in enumerate(CONDITIONS):
        group = results[number * CLAIMS_EACH : (number + 1) * CLAIMS_EACH]
        _print_row(name, list(map(finding, group)), [claim.covered for claim in group])


def _held_out_trial(articles: list[str], rng: random.Random) -> None:
    """Articles of one agency share formulas, and some are reprints of others."""
    shuffled = rng.sample(articles, len(articles))
    results = _search(shuffled[:HELD_OUT], shuffled[HELD_OUT:]).claims
    for name, is_long in ((f"Held out, under {LEAST_WORDS} words", False), (f"Held out, {LEAST_WORDS} or more", True)):
        group = [claim for claim in results if (claim.words >= LEAST_WORDS) == is_long]
        _print_row(name, list(map(finding, group)), [claim.covered for claim in group])


def _texts(records: list[Record], least_words: int = 1) -> list[str]:
    return [record.text for record in records if len(record.text.split()) >= least_words]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("texts", type=Path, help="of another source, to plant")
    arguments = parser.parse_args()
    articles = _texts(read_records(arguments.corpus))
    print(f"| | {' | '.join(FINDINGS)} | mean covered share |")
    _planted_trial(articles, _texts(read_records(arguments.texts), LEAST_WORDS), random.Random(SEED))
    _held_out_trial(articles, random.Random(SEED))
