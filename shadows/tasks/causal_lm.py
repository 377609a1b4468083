"""Training and observing a causal language model."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from families.errors import InputError, RunError
from families.shingles import Tokens
from shadows.design import Shadow
from shadows.engine.fast import FastPath, fast_logits, fits_fast_path
from shadows.engine.loop import fit
from shadows.engine.plain import PlainPath, plain_logits
from shadows.models.loading import Model, load_causal_lm, load_config
from shadows.models.source import ModelSource
from shadows.observations import Arrays, Observation, QuerySet
from shadows.recipe import Recipe

OBSERVE_BATCH_TOKENS = 1024


def context_tokens(source: ModelSource) -> int | None:
    return getattr(load_config(source.folder).get_text_config(), "max_position_embeddings", None)


def check_fits(source: ModelSource, tokens: int, vocabulary_size: int) -> None:
    """Refuse a model that cannot read the records that it will be given."""
    config, context = load_config(source.folder).get_text_config(), context_tokens(source)
    if context and tokens > context:
        raise InputError(
            f"{source.name}: reads at most {context} tokens, and the recipe's max_tokens and offset come to "
            f"{tokens}. Lower them."
        )
    if config.vocab_size < vocabulary_size:
        raise InputError(
            f"{source.name}: knows {config.vocab_size} tokens, and the base model's tokenizer has {vocabulary_size}. "
            "Give a model and a base that share a tokenizer."
        )


@lru_cache(maxsize=1)
def _pristine(source: ModelSource) -> Model:
    """Loaded once in each process, and only ever copied."""
    return load_causal_lm(source.folder)


def start(source: ModelSource, recipe: Recipe | None, seed: int, device: str) -> Model:
    """The model as it is before training by the recipe; with no recipe, as it was saved."""
    pristine = _pristine(source)
    torch.manual_seed(seed)
    if recipe and recipe.from_scratch:
        model = AutoModelForCausalLM.from_config(copy.deepcopy(pristine.config), dtype=torch.float32)
    else:
        model = copy.deepcopy(pristine)
    if recipe and recipe.lora:
        from peft import LoraConfig, inject_adapter_in_model

        lora = recipe.lora
        config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules="all-linear")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft corrects it for GPT-2's layers
            model = inject_adapter_in_model(config, model)
    return model.to(device).eval()


def train(model: Model, shadow: Shadow, recipe: Recipe) -> list[float]:
    """Fine-tune in place, and return each step's loss."""
    bfloat16 = recipe.precision == "bfloat16"
    fast = recipe.engine == "auto" and fits_fast_path(model, max(map(len, shadow.records)))
    path = FastPath(model, shadow.records, bfloat16=bfloat16) if fast else PlainPath(model, bfloat16=bfloat16)
    model.train()
    losses = fit(path, shadow.records, recipe, shadow.seed)
    model.eval()
    return losses


def trained_weights(model: Model) -> Arrays:
    return {name: p.detach().cpu().numpy() for name, p in model.named_parameters() if p.requires_grad}


def restore(model: Model, weights: Arrays) -> None:
    model.load_state_dict({name: torch.tensor(values) for name, values in weights.items()}, strict=False)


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
def observe(model: Model, query_set: QuerySet) -> Observation:
    """Rule 10: always in float32, whatever precision trained the model."""
    queries = query_set.queries
    logits_of = fast_logits if fits_fast_path(model, max(map(len, queries))) else plain_logits
    parts = []
    for batch in _batches(queries):
        labels = torch.tensor([token for query in batch for token in query[1:]], device=model.device)
        for logits in logits_of(model, batch):
            parts.append(summarise(logits, labels[: len(logits)], moments=query_set.moments))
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
