"""One unit of work: observe a model, after training it if it is a shadow."""

from dataclasses import dataclass
from functools import cached_property

from shadows.design import Shadow, digest
from shadows.models.source import ModelSource
from shadows.observations import Arrays, Observation, QuerySet
from shadows.recipe import RECORD_KEYS, Recipe

ENGINE_VERSION = 1  # raise it when the same job would train another model


@dataclass(frozen=True)
class Job:
    """With no `training`, the model is observed as it was saved."""

    source: ModelSource
    query_set: QuerySet
    training: tuple[Recipe, Shadow] | None = None

    @cached_property
    def model_key(self) -> str:
        """Hashes everything that affects training, and nothing else."""
        if self.training is None:
            return self.source.sha256
        recipe, shadow = self.training
        settings = recipe.model_dump(exclude=RECORD_KEYS, exclude_defaults=True)  # the records are hashed themselves
        return digest(ENGINE_VERSION, self.source.sha256, settings, shadow.records, shadow.seed)

    @cached_property
    def key(self) -> str:
        return digest(self.model_key, self.query_set.key)


def run_job(job: Job, device: str, weights: Arrays | None, max_weights_bytes: float) -> tuple[Observation, Arrays]:
    """The observation, and newly trained weights if they fit. Stored `weights` stand in for training."""
    from shadows.tasks import causal_lm as task

    if job.training is None:
        return task.observe(task.start(job.source, None, 0, device), job.query_set), {}
    recipe, shadow = job.training
    model = task.start(job.source, recipe, shadow.seed, device)
    trained: Arrays = {}
    if weights is not None:
        task.restore(model, weights)
    else:
        task.train(model, shadow, recipe)
        trained = task.trained_weights(model)
    fits = sum(values.nbytes for values in trained.values()) <= max_weights_bytes
    return task.observe(model, job.query_set), trained if fits else {}
