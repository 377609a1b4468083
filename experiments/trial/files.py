"""What the auditor is handed: claims, a recipe, and a corpus that knows more or less of each family."""

from pathlib import Path

from experiments.trial.ground import Ground
from experiments.trial.targets import RECIPE
from families.files import write_text
from families.records import Record, write_records
from shadows.models.tokenizer import Tokenizer

CORPORA = ("known", "hidden", "other")  # the trained sibling is in the corpus; none is; another one is


def write_files(ground: Ground, tokenizer: Tokenizer, folder: Path) -> None:
    families = ground.families
    write_records(folder / "claims.jsonl", [Record(f.id, tokenizer.decode(f.record)) for f in families])
    siblings = {"known": [f.sibling for f in families], "hidden": [], "other": [f.others[0] for f in families]}
    for name in CORPORA:
        texts = map(tokenizer.decode, ground.auditor + siblings[name])
        write_records(folder / f"{name}.jsonl", [Record(f"corpus-{index}", text) for index, text in enumerate(texts)])
    write_text(folder / "recipe.toml", RECIPE.toml())
