"""Training and observing a causal language model."""

import copy
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from families.errors import RunError
from families.shingles import Tokens
from shadows.design import Shadow
from shadows.engine.defences import fit_defended, served
from shadows.engine.fast import FastPath, fast_logits, fits_fast_path
from shadows.engine.plain import PlainPath, plain_logits, record_losses
from shadows.models.loading import Model, language_model_size, load_causal_lm, load_config, prepared
from shadows.models.source import ModelSource, model_folder
from shadows.observations import Arrays, Observation, QuerySet
from shadows.recipe import Recipe

OBSERVE_BATCH_TOKENS = 1024


@lru_cache(maxsize=1)
def _pristine(source: ModelSource) -> Model:
    """Loaded once in each process, and only ever copied."""
    return load_causal_lm(source.folder)


def size(base: str, recipe: Recipe) -> tuple[int, int]:
    config = load_config(model_folder(base, ["config.json"]))
    return language_model_size(AutoModelForCausalLM, config, recipe.max_tokens)


def start(source: ModelSource, recipe: Recipe | None, seed: int, device: str) -> Model:
    """With no recipe, the model as it was saved."""
    pristine = _pristine(source)
    torch.manual_seed(seed)
    return prepared(copy.deepcopy(pristine), AutoModelForCausalLM, recipe, source.name).to(device).eval()


def train(model: Model, shadow: Shadow[Tokens], recipe: Recipe) -> list[float]:
    bfloat16 = recipe.precision == "bfloat16"
    # The fast path holds weights outside the model until it finishes, and decays unused rows as AdamW does.
    ordinary = recipe.optimizer == "adamw" and not (recipe.privacy or recipe.early_stopping)
    fast = recipe.engine == "auto" and ordinary and fits_fast_path(model, max(map(len, shadow.records)))
    path = FastPath(model, shadow.records, bfloat16=bfloat16) if fast else PlainPath(model, bfloat16=bfloat16)
    return fit_defended(model, path, partial(record_losses, model), shadow, recipe)


def _batches(queries: Sequence[Tokens]) -> Iterator[Sequence[Tokens]]:
    size = max(1, OBSERVE_BATCH_TOKENS // max(map(len, queries)))
    return (queries[start : start + size] for start in range(0, len(queries), size))


def summarise(logits: torch.Tensor, labels: torch.Tensor, *, moments: bool) -> Arrays:
    """Reduce (positions, vocabulary) logits to an observation's values. Overwrites the logits."""
    log_probs = torch.log_softmax(logits, dim=1, out=logits)
    values = {"log_probs": log_probs.gather(1, labels[:, None])[:, 0]}
    if moments:
        pairs = []
        for rows in log_probs.split(8):  # few enough to stay in the cache
            probs = torch.softmax(rows, dim=1)
            mu = torch.linalg.vecdot(probs, rows)
            pairs.append((mu, torch.linalg.vecdot(probs, (rows - mu[:, None]).square_()).sqrt()))
        values["mu"], values["sigma"] = map(torch.cat, zip(*pairs, strict=True))
    log_probs.scatter_(1, labels[:, None], -torch.inf)
    # NumPy's argmax is vectorised, and several times faster than torch's on a CPU.
    rivals = torch.from_numpy(log_probs.numpy().argmax(1)) if log_probs.is_cpu else log_probs.argmax(1)
    values["rival_tokens"] = rivals.int()
    values["rival_log_probs"] = log_probs.gather(1, rivals[:, None])[:, 0]
    return {name: value.cpu().numpy() for name, value in values.items()}


@torch.no_grad()
def observe(model: Model, query_set: QuerySet[Tokens], recipe: Recipe | None = None) -> Observation:
    queries = query_set.queries
    logits_of = fast_logits if fits_fast_path(model, max(map(len, queries))) else plain_logits
    parts = []
    for batch in _batches(queries):
        labels = torch.tensor([token for query in batch for token in query[1:]], device=model.device)
        for logits in logits_of(model, batch):
            parts.append(summarise(served(logits, recipe), labels[: len(logits)], moments=query_set.moments))
            labels = labels[len(logits) :]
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
