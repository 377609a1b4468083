"""Whether the score `probe` can read a model's weights."""

from collections.abc import Sequence

from fourworld._audit.runs.frozen import Notice
from fourworld._families.errors import InputError

FORBIDDEN = "reads the weights, which --outputs-only forbids. Leave out one of the two."
LACKS_BASE = "compares the model with its base. Give --base."


def without_probe(scores: Sequence[str], obstacle: str) -> tuple[list[str], Notice]:
    """The scores that remain, and why."""
    message = f"The score probe cannot be given, since {obstacle}. Check --base."
    others = [name for name in scores if name != "probe"]
    if not others:
        raise InputError(message)
    return others, Notice(kind="weights-not-read", message=message)
