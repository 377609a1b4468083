"""The recipe that a checkpoint's own files state."""

from collections.abc import Sequence
from pathlib import Path

from fourworld._families.errors import InputError
from fourworld._families.files import write_text
from fourworld._shadows.checkpoint import arguments, length
from fourworld._shadows.checkpoint.adapter import add_adapter
from fourworld._shadows.checkpoint.agreement import checks
from fourworld._shadows.checkpoint.departures import add_departures
from fourworld._shadows.checkpoint.draft import Draft, brief, literal, printable
from fourworld._shadows.checkpoint.files import ARGUMENTS, ARGUMENTS_YAML, CARD, STATE, Checkpoint
from fourworld._shadows.checkpoint.objective import other_objective
from fourworld._shadows.checkpoint.rows import add_rows
from fourworld._shadows.models.source import ADAPTER_CONFIG, NO_TRUST, Trust
from fourworld._shadows.recipe import OBJECTIVE, Recipe
from fourworld._shadows.settings import MAX_TOML_BYTES

__all__ = ["contradictions", "not_imitated", "recipe"]

TITLE = "Written by `fourworld recipe` from the files of"
# An audit depends on these most. Each is known if any key of its group is.
_NEEDED = (
    ("learning_rate",),
    ("epochs", "max_steps"),
    ("train_size", "train_tokens"),
    ("batch_size",),
    ("accumulation",),
    ("devices",),
    ("schedule",),
    ("warmup_steps", "warmup_ratio"),
    ("weight_decay",),
    ("max_tokens",),
)


def _add_weights(draft: Draft, checkpoint: Checkpoint, bases: Sequence[str], trust: Trust) -> None:
    if bases and checkpoint.adapter:
        draft.remarks.append("The bases were not ranked, since an adapter holds none of its base's weights.")
    elif bases:
        from fourworld._shadows.checkpoint.bases import add_bases

        add_bases(draft, checkpoint.name, bases, trust)
    elif not (checkpoint.adapter or checkpoint.llama_factory or checkpoint.card.axolotl):
        draft.unknown.append("Whether all weights were trained, as here, or a LoRA was merged in. --base shows it.")


def _draft(checkpoint: Checkpoint, bases: Sequence[str] = (), trust: Trust = NO_TRUST) -> Draft:
    """The order matters: the run's length rests on its schedule, its rows on the adapter, and its size on the rows."""
    draft = Draft()
    if sign := other_objective(checkpoint):
        draft.depart(OBJECTIVE, f"The training was not supervised: {sign}.")
        draft.remarks.append("NOT SUPERVISED training, which no shadow can imitate. Audit it with --shadows 0.")
    arguments.add_optimizer(draft, checkpoint)
    arguments.add_schedule(draft, checkpoint)
    length.add_length(draft, checkpoint)
    arguments.add_batch(draft, checkpoint)
    arguments.add_precision(draft, checkpoint)
    add_adapter(draft, checkpoint)
    _add_weights(draft, checkpoint, bases, trust)
    add_rows(draft, checkpoint)
    length.add_size(draft, checkpoint)
    if OBJECTIVE not in draft.not_imitated:  # beside another objective, its many settings would be noise
        add_departures(draft, checkpoint)
    return draft


def _not_read(checkpoint: Checkpoint) -> list[str]:
    others = [f"{name}: is of no kind that is known, and may hold settings." for name in checkpoint.unread_files]
    return [*checkpoint.problems, *others]


def _add_context(draft: Draft, checkpoint: Checkpoint) -> None:
    """The base, the unreadable files and the settings that no file gives."""
    places_of_base: dict[str, list[str]] = {}
    for place, name in checkpoint.named_bases.items():
        places_of_base.setdefault(name, []).append(place)
    bases = [f"Base model: {name} (from {' and '.join(places)})." for name, places in places_of_base.items()]
    if bases and (revision := checkpoint.adapter.get("revision")):
        bases.append(f"The adapter names the base's revision {brief(revision)}.")
    draft.remarks[:0] = [*bases, *(f"NOT READ: {sentence}" for sentence in _not_read(checkpoint))]

    unknown = [] if bases else ["The base model: no file names it."]
    for keys in _NEEDED:
        if not any(key in draft.settings for key in keys):
            default = literal(Recipe.model_fields[keys[0]].default)
            unknown.append(f"{keys[0]}: no file gives it, so the default of {default} applies.")
    draft.unknown[:0] = unknown


def _refusal(out: Path) -> InputError:
    return InputError(f"{out}: already exists, and holds something else. Choose another --out, or move it away.")


def recipe(
    *,
    checkpoint: str | Path,
    out: str | Path,
    base: str | Path | Sequence[str | Path] = (),
    trust_remote_code: bool = False,
    allow_pickle: bool = False,
) -> str:
    """Write the recipe that a checkpoint's files state to `out`, and return its text.

    `checkpoint` is a folder, or a name on the Hugging Face hub. Comments give the source of each value, the base model,
    and what is unknown. The table `not_imitated` names each setting that no key can say. A file that holds anything
    else is never overwritten.

    `base` is one or more candidates for the base. The weights rank them, and show a merged LoRA's rank and targets.
    Nothing in any of the models is run without `trust_remote_code`.
    """
    out = Path(out)
    existing = None
    if out.exists() or out.is_symlink():
        if not out.is_file() or out.stat().st_size > MAX_TOML_BYTES:
            raise _refusal(out)
        existing = out.read_bytes()
        if not existing.startswith(f"# {TITLE}".encode()):
            raise _refusal(out)

    bases = [str(base)] if isinstance(base, str | Path) else list(map(str, base))
    files = Checkpoint(str(checkpoint), bases[0] if bases else None)
    draft = _draft(files, bases, Trust(trust_remote_code, allow_pickle))
    is_stated = any(setting.stated for setting in draft.settings.values())
    if not (is_stated or bases or OBJECTIVE in draft.not_imitated):
        problems = "".join(f" {printable(sentence)}" for sentence in _not_read(files))
        raise InputError(
            f"{checkpoint}: no {ARGUMENTS}, {ARGUMENTS_YAML}, {STATE}, {ADAPTER_CONFIG} or {CARD} there says how it "
            f"was trained.{problems} Give the folder that the trainer wrote, give --base to read the weights, or "
            "write the recipe by hand."
        )
    _add_context(draft, files)
    text = draft.toml(f"{TITLE} {checkpoint}.")
    if existing is None:
        write_text(out, text)
    elif existing != text.encode():
        raise _refusal(out)
    return text


def not_imitated(checkpoint: str) -> dict[str, str]:
    """By name, what the checkpoint's files say was done in training and no shadow can do."""
    try:
        files = Checkpoint(checkpoint, base=checkpoint)  # the base has no part in this, so none is fetched
    except (InputError, OSError):
        return {}  # `contradictions` says so
    return _draft(files).not_imitated


def contradictions(checkpoint: str, recipes: Sequence[Recipe], base: str | None = None) -> list[str]:
    """A sentence for each setting in which no recipe agrees with the checkpoint, and for each unreadable file.

    `base` is the model under an adapter, by default the one that it names. Its layers give "all-linear" its meaning.
    """
    try:
        files = Checkpoint(checkpoint, base)
    except (InputError, OSError) as error:
        return [printable(f"The recipe was not compared with the checkpoint's files: {error}")]
    sentences = [f"The recipe was not compared with one of the checkpoint's files. {text}" for text in files.problems]
    for check in checks(_draft(files), files):
        if recipes and not any(map(check.agrees, recipes)):
            given = " or ".join(dict.fromkeys(str(check.given(candidate)) for candidate in recipes))
            sentences.append(f"The checkpoint states {check.stated} ({check.source}), but the recipe has {given}.")
    return [printable(sentence) for sentence in sentences]
