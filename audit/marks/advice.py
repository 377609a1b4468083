"""How much text a finding will need, by the trials in docs/results.md."""

from typing import NamedTuple


class Need(NamedTuple):
    case: str  # it follows "If a model is"
    sites: int


NEEDS = (
    Need("fine-tuned on a small set of which a tenth is yours, and you have its weights and its base", 400),
    Need("trained from scratch, with a third of its text yours", 4000),
)


def advice(sites: int, words: int) -> str:
    needed = NEEDS[0].sites
    if sites >= needed:
        return (
            "There is enough for a finding on a small fine-tune whose weights and base you have. That needs roughly "
            f"{needed:,} sites, and the texts so far have {sites:,}. A larger training set needs more."
        )
    more_words = float(f"{(needed - sites) * words / sites:.2g}")
    return (
        "The texts so far have too few sites for a finding. Even a fine-tuned model whose weights and base you have "
        f"needs roughly {needed:,}. Add about {more_words:,.0f} words of such text, or sites of your own."
    )
