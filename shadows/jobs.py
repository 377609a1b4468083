"""One unit of work: observe a model, after training it if it is a shadow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shadows.design import Shadow, digest
from shadows.models.source import Source
from shadows.observations import Arrays, QuerySet
from shadows.recipe import OUTPUT_KEYS, RECORD_KEYS, Training
from shadows.tasks import load_task

ENGINE_VERSION = 1  # raise it when the same job would train another model


@dataclass(frozen=True)
class Job:
    """With no `shadow`, the model is observed as it was saved. Then only a network needs a recipe, to be built by."""

    source: Source
    query_set: QuerySet[Any]
    recipe: Training | None = None
    shadow: Shadow[Any] | None = None

    @cached_property
    def model_key(self) -> str:
        """Hashes everything that affects training, and nothing else."""
        if self.recipe is None:
            return self.source.key
        # The records are hashed themselves.
        settings = self.recipe.model_dump(exclude=RECORD_KEYS | OUTPUT_KEYS, exclude_defaults=True)
        shadow = self.shadow
        trained = [shadow.records, shadow.seed, *shadow.validation] if shadow else []
        return digest(ENGINE_VERSION, self.source.key, settings, *trained)

    @cached_property
    def key(self) -> str:
        served = self.recipe.model_dump(include=OUTPUT_KEYS, exclude_defaults=True) if self.recipe else {}
        return digest(self.model_key, self.query_set.key, *sorted(served.items()))


def run_job(job: Job, device: str, weights: Arrays | None, max_weights_bytes: float) -> tuple[Arrays, Arrays]:
    """The observation, and newly trained weights if they fit. Stored `weights` stand in for training."""
    from shadows.models.weights import restore, trained_weights

    task = load_task(job.source.task)
    model = task.start(job.source, job.recipe, job.shadow.seed if job.shadow else 0, device)
    trained: Arrays = {}
    if job.shadow and weights is not None:
        restore(model, weights)
    elif job.shadow:
        task.train(model, job.shadow, job.recipe)
        trained = trained_weights(model)
    fits = sum(values.nbytes for values in trained.values()) <= max_weights_bytes
    return task.observe(model, job.query_set, job.recipe).arrays(), trained if fits else {}
