"""Training and observing a causal language model."""

import copy
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from fourworld._families.errors import InputError, RunError
from fourworld._families.shingles import Tokens
from fourworld._shadows.design import Shadow
from fourworld._shadows.engine import NotStackable
from fourworld._shadows.engine.defences import fit_defended, output_defence
from fourworld._shadows.engine.fast import MIN_BFLOAT16_WIDTH, FastPath, fast_states, fits_fast_path, fuse_activations
from fourworld._shadows.engine.plain import IGNORED, PlainPath, model_inputs, padded_labels, plain_logits, record_losses
from fourworld._shadows.engine.preparation import prepared
from fourworld._shadows.engine.products import tiles
from fourworld._shadows.engine.sampling import continued
from fourworld._shadows.engine.stacked import STACKED_ATTENTION, capturable_autocast, fit_stacked
from fourworld._shadows.engine.summary import summarise
from fourworld._shadows.engine.unpadded import attending
from fourworld._shadows.models.architectures import auto_class
from fourworld._shadows.models.loading import Model, is_streamed, load_causal_lm, load_config, parameter_count
from fourworld._shadows.models.source import NO_SHADOWS, ModelSource, model_folder
from fourworld._shadows.observations import Continued, Observation, QuerySet
from fourworld._shadows.packing import Example, rows_of
from fourworld._shadows.recipe import Recipe

OBSERVE_BATCH_TOKENS, OBSERVE_POSITIONS = (1024, 4096), (256, 4096)  # on a CPU, and on a GPU
MAX_STEP_TOKENS = 8192  # up to here a recipe's accumulated batches are trained as one


@lru_cache(maxsize=1)
def _pristine(source: ModelSource, streamed: bool) -> Model:
    """Loaded once in each process, and only ever copied."""
    return load_causal_lm(source, streamed)


def size(base: str, recipe: Recipe) -> int:
    config = load_config(model_folder(base, ["config.json"]))
    return parameter_count(auto_class(config), config)


def start(source: ModelSource, recipe: Recipe | None, seed: int, device: str) -> Model:
    """With no recipe, the model as it was saved."""
    pristine = _pristine(source, recipe is None and is_streamed(source))
    if recipe and pristine.config.is_encoder_decoder:
        raise InputError(f"{source.name}: {NO_SHADOWS} Give a causal LM.")
    torch.manual_seed(seed)
    return prepared(copy.deepcopy(pristine), auto_class(pristine.config), recipe, source.name).to(device).eval()


def train(model: Model, shadow: Shadow[Example], recipe: Recipe) -> list[float]:
    lengths = [len(row) for row in rows_of(shadow.records)]
    step_tokens = recipe.total_batch * sum(lengths) / len(shadow.records)
    if recipe.total_batch > recipe.batch_size and step_tokens > MAX_STEP_TOKENS and not recipe.privacy:
        recipe = recipe.model_copy(update={"micro_batch": recipe.micro_batch or recipe.batch_size})
    # The fast path holds weights outside the model until it finishes, and decays unused rows as AdamW does.
    fast = recipe.is_ordinary and recipe.optimizer == "adamw" and fits_fast_path(model, max(lengths))
    bfloat16 = recipe.precision == "bfloat16"
    path = (
        FastPath(fuse_activations(model), shadow.records, bfloat16=bfloat16)
        if fast
        else PlainPath(model, bfloat16=bfloat16, micro_batch=recipe.micro_batch)
    )
    return fit_defended(model, path, partial(record_losses, model), shadow, recipe)


def train_stacked(models: Sequence[Model], shadows: Sequence[Shadow[Example]], recipe: Recipe) -> None:
    examples, device = [record for shadow in shadows for record in shadow.records], models[0].device
    rows = rows_of(examples)
    longest = max(map(len, rows))
    if len(rows) != len(examples):
        raise NotStackable("the recipe packs several rows into one sequence")
    if not fits_fast_path(models[0], longest):
        raise NotStackable("the model does not fit the fast path")
    ids, labels = model_inputs(models[0], [row.tokens for row in rows])["input_ids"], padded_labels(rows, device)
    # Given whole, so that the model inspects no mask, and derives no positions from one.
    causal = torch.full((1, 1, longest - 1, longest - 1), -torch.inf, device=device).triu(1)
    positions = torch.arange(longest - 1, device=device)[None]
    dtype = torch.bfloat16 if recipe.precision == "bfloat16" else torch.float32

    def loss(model: Model, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        head = model.get_output_embeddings().weight
        wide = dtype is torch.bfloat16 and head.shape[1] >= MIN_BFLOAT16_WIDTH
        with attending(model, STACKED_ATTENTION), capturable_autocast(device, enabled=wide):
            output = model.base_model(input_ids=inputs, attention_mask=causal, position_ids=positions, use_cache=False)
        centred = head - head.detach().mean(dim=0)  # as in `FusedHead`
        logits = output.last_hidden_state.flatten(0, 1).to(dtype) @ centred.to(dtype).T
        return torch.nn.functional.cross_entropy(logits.float(), targets.flatten(), ignore_index=IGNORED)

    fuse_activations(models[0])
    fit_stacked(models, shadows, recipe, lambda numbers: (ids[numbers, :-1], labels[numbers, 1:]), loss)


def _batches(queries: Sequence[Tokens], tokens: int) -> Iterator[list[Tokens]]:
    batch: list[Tokens] = []
    longest = 0
    for query in queries:
        if batch and (len(batch) + 1) * max(longest, len(query)) > tokens:
            yield batch
            batch, longest = [], 0
        batch.append(query)
        longest = max(longest, len(query))
    yield batch


def _logits(model: Model, batch: Sequence[Tokens], recipe: Recipe | None, *, fast: bool) -> Iterator[tuple[int, Any]]:
    """Runs of positions: how many, and the tiles of their logits."""
    if fast:
        for states in fast_states(model, batch, share=True).split(OBSERVE_POSITIONS[model.device.type == "cuda"]):
            yield len(states), tiles(states, model.get_output_embeddings().weight)
    else:
        yield from ((len(logits), [output_defence(logits, recipe)]) for logits in plain_logits(model, batch))


@torch.no_grad()
def observe(model: Model, query_set: QuerySet[Any], recipe: Recipe | None = None) -> Observation | Continued:
    if query_set.sampling and model.config.is_encoder_decoder:
        raise InputError(f"{model.name_or_path}: is an encoder-decoder, which does not go on with a text. Audit it.")
    if query_set.sampling:
        return continued(fuse_activations(model), query_set.queries, query_set.sampling)
    queries, parts = query_set.queries, []
    defended = recipe is not None and (recipe.temperature != 1 or recipe.top_k is not None)
    fast = not defended and fits_fast_path(fuse_activations(model), max(map(len, queries)))
    for batch in _batches(queries, OBSERVE_BATCH_TOKENS[model.device.type == "cuda"]):
        labels = torch.tensor([token for query in batch for token in query[1:]], device=model.device)
        for count, logits in _logits(model, batch, recipe, fast=fast):
            parts.append(summarise(logits, labels[:count], moments=query_set.moments))
            labels = labels[count:]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    offsets = np.cumsum([0] + [len(query) - 1 for query in queries])
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            query = np.searchsorted(offsets, np.flatnonzero(~np.isfinite(values))[0], side="right")
            raise RunError(
                f"A model made from {model.name_or_path} gave non-finite {name} on query {query} of {len(queries)}. "
                "Its training has probably diverged; for a shadow, lower the recipe's learning_rate."
            )
    return Observation(offsets=offsets, **arrays)
