"""The model is behind an OpenAI-compatible completions server."""

from pathlib import Path
from typing import Any, Self

from fourworld._audit.modalities.base import Modality
from fourworld._audit.modalities.text.texts import Texts
from fourworld._audit.observers.base import Observed, Observer
from fourworld._audit.runs.frozen import Exhibit, Notice
from fourworld._audit.runs.runner import Runner
from fourworld._families.errors import InputError
from fourworld._families.shingles import Tokens
from fourworld._shadows.endpoint import is_endpoint
from fourworld._shadows.endpoint.client import Endpoint
from fourworld._shadows.endpoint.connection import Connection
from fourworld._shadows.executors import Progress
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import Arrays, QuerySet
from fourworld._shadows.store import Store, checksum

REPLIES = "replies"  # the folder of a store that holds a server's reply to each query
SERVED = Notice(
    kind="model-served",
    message="The model was read through a server, so its weights were not: there is no evidence from them, and no "
    "check of its base, its tokenizer or its recipe against its files. Nothing here shows which model the server ran, "
    "or how much it rounded.",
)


class Served(Observer):
    reads_weights = False

    def __init__(self, address: str) -> None:
        """Sends nothing."""
        self._address, self._root = address, Connection(address).root

    @classmethod
    def accepting(cls, model: str | None, observations: str | None) -> Self | None:
        return cls(model) if model and is_endpoint(model) else None

    def check_task(self, task: str) -> None:
        if task != "causal_lm":
            raise InputError(
                f"{self._root}: a server can only stand for a causal language model, and the task is {task}. "
                "Give the model's files."
            )

    def notes(self, asked: QuerySet[Any]) -> list[str]:
        tokens = sum(row.text_places[-1] + 1 for row in asked.rows)
        return [
            f"The run sends {len(asked.queries):,} requests with {tokens:,} tokens to {self._root}, after a few that "
            "test it. Their time is not in the estimate, since a dry run sends none.",
            SERVED.message,
        ]

    def answers(
        self, asked: QuerySet[Tokens], tokenizer: Tokenizer, replies: Path, progress: Progress | None = None
    ) -> tuple[Arrays, Exhibit]:
        """With no files to hash, the model's fingerprint is that of its answers."""
        endpoint = Endpoint(self._address, Store(replies), progress)
        arrays = endpoint.observe(asked, tokenizer).arrays()
        return arrays, Exhibit(role="audited model", name=endpoint.name, sha256=checksum("served", arrays))

    def observe(self, modality: Modality, asked: QuerySet[Any], recipe: Any, runner: Runner) -> Observed:
        assert isinstance(modality, Texts)
        arrays, model = self.answers(asked, modality.tokenizer, runner.store.root / REPLIES)
        runner.store.put_observation(model.sha256, arrays)
        return Observed(model.sha256, [model], [SERVED])
