"""Which output of an image classifier belongs to which of the folders 0, 1, …, 10, 11.

torchvision's ImageFolder sorts them as text, and so gives the folder 10 the third output. Labels always stand for their
own numbers here. Where the model's answers show that it has the other order, its outputs are put in that of the labels.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest

from fourworld._audit.design.plan import Place
from fourworld._audit.runs.frozen import Notice
from fourworld._families.errors import InputError
from fourworld._shadows.design import digest
from fourworld._shadows.store import Store

LEVEL = 0.01  # of the sign test between the two orders
REORDERED = Notice(
    kind="classes-reordered",
    message='The model numbers its classes as ImageFolder does, with the folder "10" before "2". Its answers show '
    "that, and were read so.",
)


def reordered_key(key: str) -> str:
    return digest("reordered", key)


def _votes(logits: np.ndarray, columns: Sequence[int], places: Sequence[Place]) -> np.ndarray:
    """How many records are classified rightly only if folders are sorted by number, and only if as text."""
    queries, labels = np.array(places, dtype=int).reshape(-1, 2).T
    top = logits[queries].argmax(axis=1)
    by_number, as_text = top == labels, top == np.array(columns)[labels]
    return np.array([(by_number & ~as_text).sum(), (as_text & ~by_number).sum()])


def _is_clear(votes: np.ndarray) -> bool:
    return bool(votes.any() and binomtest(int(votes[0]), int(votes.sum())).pvalue <= LEVEL)


def in_label_order(
    key: str, columns: Sequence[int] | None, witnesses: Sequence[Sequence[Place]], store: Store
) -> tuple[str, list[Notice]]:
    """The key of the model's answers with a column for each label in turn, given that of its own.

    `columns` are each label's under ImageFolder, where that differs. `witnesses` are the records of each file whose
    answers decide. None of them may be a claim.
    """
    if columns is None:
        return key, []
    logits = store.observation(key)["logits"]
    votes = [_votes(logits, columns, places) for places in witnesses]
    by_number, as_text = total = np.sum(votes, axis=0)
    if not _is_clear(total) or any(_is_clear(of_file) and of_file.argmax() != total.argmax() for of_file in votes):
        raise InputError(
            'The folders of images are numbered, and torchvision\'s ImageFolder puts "10" before "2". The model\'s '
            f"answers do not show one order for all the files: {by_number} images fit the order of numbers, and "
            f"{as_text} that of ImageFolder. Rename each folder to the number of the model's output for its class, "
            "padded with zeros to one length, such as 02."
        )
    if by_number > as_text:
        return key, []
    store.put_observation(reordered_key(key), {"logits": logits[:, list(columns)]})
    return reordered_key(key), [REORDERED]
