"""One unit of work: observe a model, after training it if it is a shadow."""

import gc
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fourworld._families.errors import RunError
from fourworld._shadows.code_hash import code_sha256
from fourworld._shadows.design import Shadow, digest
from fourworld._shadows.engine import NotStackable
from fourworld._shadows.keys import keyed_settings
from fourworld._shadows.models.source import ModelSource, Network, ObjectSource, Source
from fourworld._shadows.observations import Arrays, QuerySet
from fourworld._shadows.recipe import INERT_KEYS, OUTPUT_KEYS, RECORD_KEYS, ImageRecipe, Training
from fourworld._shadows.tasks import Trainer, load_trainer

ENGINE_VERSION = 1  # raise it when the same job would train another model


@dataclass(frozen=True)
class Job:
    """With no `shadow`, the model is observed as it was saved. Then only a network needs a recipe, to be built by."""

    source: Source
    query_set: QuerySet[Any]
    recipe: Training | None = None
    shadow: Shadow[Any] | None = None
    base: ModelSource | Network | None = None  # against which a checkpoint's weights are read; a shadow's is its source

    @cached_property
    def model_key(self) -> str:
        """Hashes everything that affects training, and nothing else."""
        if self.recipe is None:
            return self.source.key
        shaping = RECORD_KEYS | OUTPUT_KEYS | INERT_KEYS  # the records are hashed themselves
        settings = {name: value for name, value in keyed_settings(self.recipe).items() if name not in shaping}
        shadow = self.shadow
        trained = [shadow.records, shadow.seed, *shadow.validation] if shadow else []
        return digest(ENGINE_VERSION, self.source.key, settings, *trained)

    @cached_property
    def key(self) -> str:
        """Of the answers. When the code that reads a model changes, they are made anew from the kept weights."""
        settings = keyed_settings(self.recipe) if self.recipe else {}
        served = {name: value for name, value in settings.items() if name in OUTPUT_KEYS}
        base_key = self.base.key if self.base else None
        return digest(self.model_key, self.query_set.key, served, base_key, code_sha256())


@dataclass(frozen=True)
class Stack:
    """Jobs that a worker does at once. Several must be shadows of one model, one recipe and one size."""

    jobs: Sequence[Job]
    weights: Arrays | None = None  # of a lone job; they stand in for its training
    max_weights_bytes: float = 0  # of newly trained weights to return


Done = list[tuple[Arrays, Arrays]]  # each job's observation, and its newly trained weights if they fit


class NoRoomToRead(RunError):
    """It brings the driver the weights of a shadow that had been trained, by its key."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.weights: dict[str, Arrays] = {}


def _read_weights(trainer: Trainer, model: Any, job: Job) -> Arrays:
    from fourworld._shadows.reader.classifier import read_classifier
    from fourworld._shadows.reader.images import read_images
    from fourworld._shadows.reader.observer import read_weights_of

    asked, source = job.query_set, job.source
    base: Any = job.base or source
    if isinstance(source, Network):
        assert isinstance(job.recipe, ImageRecipe)
        before = trainer.start(base, job.recipe, 0, str(next(model.parameters()).device))
        return read_images(model, digest(job.model_key, base.key), str(source.weights), before, asked, job.recipe)
    assert isinstance(source, ModelSource) and asked.weights
    if source.task == "text_classifier":
        return read_classifier(model, job.model_key, source, base, asked.weights, asked.queries)
    return read_weights_of(model, job.model_key, source, base, asked.weights, asked.rows)


def _observe(trainer: Trainer, model: Any, job: Job) -> Arrays:
    asked = job.query_set
    whole_rows = (
        replace(asked, queries=tuple(row.tokens for row in asked.rows), contexts={}) if asked.contexts else asked
    )
    observation = trainer.observe(model, whole_rows, job.recipe)
    if asked.weights and (job.shadow or job.base):
        observation = replace(observation, **_read_weights(trainer, model, job))
    return (observation.of_texts(asked.rows) if asked.contexts else observation).arrays()


def _is_out_of_memory(error: Exception) -> bool:
    """torch has a class of error for it only on a GPU."""
    import torch

    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(error)


def _observe_with_room(trainer: Trainer, model: Any, job: Job, device: str) -> Arrays:
    """A trained shadow that its GPU cannot read is read on the CPU, since training it again would not help."""
    try:
        return _observe(trainer, model, job)
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
    if job.shadow and device != "cpu" and not isinstance(job.source, ObjectSource):
        logging.getLogger(__name__).warning("A shadow is read on the CPU, since %s has no room for that.", device)
        return _observe_with_room(trainer, model.to("cpu"), job, "cpu")
    remedies = ["use a machine with more"]
    if job.shadow:
        remedies.append("lower --jobs")
    elif device != "cpu":
        remedies.append("give --device cpu")
    if job.query_set.weights:
        remedies.append("leave the weights unread by --outputs-only")
    raise NoRoomToRead(f"Reading {job.source.name} does not fit in the memory of {device}: {', or '.join(remedies)}.")


def _run(stack: Stack, device: str) -> Done:
    from fourworld._shadows.models.weights import restore, trained_weights

    jobs, first, room = stack.jobs, stack.jobs[0], stack.max_weights_bytes
    task: Any = load_trainer(first.source.task)
    models = [task.start(job.source, job.recipe, job.shadow.seed if job.shadow else 0, device) for job in jobs]
    if stack.weights is not None:
        restore(models[0], stack.weights)
    elif len(jobs) > 1:
        task.train_stacked(models, [job.shadow for job in jobs], first.recipe)
    elif first.shadow:
        task.train(models[0], first.shadow, first.recipe)
    done = []
    for job, model in zip(jobs, models, strict=True):
        trained = {}
        if not isinstance(job.source, ObjectSource):  # only a pickle could keep what such a source trains
            room -= sum(weight.nbytes for weight in model.parameters() if weight.requires_grad)
            trained = trained_weights(model) if job.shadow and stack.weights is None and room >= 0 else {}
        try:
            done.append((_observe_with_room(task, model, job, device), trained))
        except NoRoomToRead as error:
            error.weights[job.model_key] = trained
            raise
    return done


def run_stack(stack: Stack, device: str) -> Done:
    """Where memory runs out it steps back: to half the stack, then to checkpointing, then to smaller micro-batches."""
    import torch

    jobs, job = stack.jobs, stack.jobs[0]
    parts: list[Sequence[Job]] = []
    try:
        with torch.cuda.device(device if device.startswith("cuda:") else -1):  # a negative index changes nothing
            return _run(stack, device)
    except NotStackable as cause:
        logging.getLogger(__name__).warning("Shadows of %s are trained one at a time: %s", job.source.name, cause)
        parts = [[one] for one in jobs]
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
        if len(jobs) > 1:
            parts = [jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]]
        elif job.shadow and job.recipe and (recipe := job.recipe.thriftier()):
            parts = [[replace(job, recipe=recipe)]]
    if not parts:
        other = " Or train with lora or fewer max_tokens, or audit with --shadows 0." if job.shadow else ""
        raise RunError(
            f"{job.source.name} does not fit in the memory of {device}. Lower --jobs, or use a larger device.{other} "
            "Finished work is kept."
        )
    gc.collect()  # only here, since the error's traceback held the tensors
    torch.cuda.empty_cache()
    return [done for part in parts for done in run_stack(replace(stack, jobs=part), device)]
