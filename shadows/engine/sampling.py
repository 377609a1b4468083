"""What a causal LM writes after a prompt, and how likely it is to write a given continuation."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from transformers import GenerationConfig

from fourworld._families.chunks import chunks
from fourworld._families.errors import RunError
from fourworld._shadows.engine.plain import model_inputs
from fourworld._shadows.models.loading import Model
from fourworld._shadows.observations import Continuation, Continued, Sampling

BATCH_TOKENS = 1600, 6400  # on a CPU, and on a GPU


def _batches(queries: Sequence[Continuation], tokens: int) -> Iterator[Sequence[int]]:
    """Places of queries whose prompts are of one length, so that no prompt is padded."""
    by_length = defaultdict(list)
    for place, query in enumerate(queries):
        by_length[len(query.prompt)].append(place)
    for length, places in by_length.items():
        longest = length + max(len(queries[place].tokens) for place in places)
        yield from chunks(places, max(1, tokens // longest))


def _sampling_log_probs(logits: torch.Tensor, top_k: int | None) -> torch.Tensor:
    """Over the vocabulary. As in transformers, a token that ties with the k-th is kept."""
    if top_k and top_k < logits.shape[-1]:
        least = logits.topk(top_k).values[:, -1:]
        logits = logits.masked_fill(logits < least, -torch.inf)
    return logits.log_softmax(dim=-1)


def _score(model: Model, batch: Sequence[Continuation], top_k: int | None) -> Iterator[np.ndarray]:
    inputs = model_inputs(model, [query.prompt + query.tokens[:-1] for query in batch])
    longest = max(len(query.tokens) for query in batch)
    can_skip_prompt = "logits_to_keep" in inspect.signature(model.forward).parameters
    options = {"logits_to_keep": longest} if can_skip_prompt else {}
    logits = model(**inputs, use_cache=False, **options).logits[:, -longest:]
    for query, query_logits in zip(batch, logits, strict=True):
        places = range(len(query.tokens))
        log_probs = _sampling_log_probs(query_logits[: len(places)], top_k)[places, query.tokens]
        if log_probs.isnan().any():
            raise RunError(f"{model.name_or_path} gave non-finite outputs. Check that its training did not diverge.")
        yield log_probs.cpu().numpy()


def _write(model: Model, batch: Sequence[Continuation], top_k: int | None, seed: int) -> Iterator[np.ndarray]:
    """Each prompt gets what `torch.manual_seed(seed)` and `generate` give it alone on a CPU, whatever its batch."""
    generators = [torch.Generator().manual_seed(seed) for _ in batch]

    def draw(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Marks each drawn token, for greedy decoding to take."""
        probabilities = _sampling_log_probs(logits, top_k).exp().cpu()
        marks = torch.zeros_like(logits)
        for row, generator in enumerate(generators):
            marks[row, int(torch.multinomial(probabilities[row], 1, generator=generator))] = 1
        return marks

    model.generation_config = GenerationConfig()  # a checkpoint's own may penalise repeats, or stop early
    inputs, longest = model_inputs(model, [query.prompt for query in batch]), max(len(query.tokens) for query in batch)
    rows = model.generate(**inputs, max_new_tokens=longest, do_sample=False, logits_processor=[draw])
    for query, row in zip(batch, rows[:, -longest:].cpu().numpy(), strict=True):
        yield row[: len(query.tokens)].astype(np.int32)


@torch.no_grad()
def continued(model: Model, queries: Sequence[Continuation], sampling: Sampling) -> Continued:
    log_probs: dict[int, np.ndarray] = {}
    written: dict[int, np.ndarray] = {}
    for places in _batches(queries, BATCH_TOKENS[model.device.type == "cuda"]):
        batch = [queries[place] for place in places]
        log_probs.update(zip(places, _score(model, batch, sampling.top_k), strict=True))
        if sampling.seed is not None:
            written.update(zip(places, _write(model, batch, sampling.top_k, sampling.seed), strict=True))
    return Continued(
        offsets=np.cumsum([0] + [len(query.tokens) for query in queries]),
        log_probs=np.concatenate([log_probs[place] for place in sorted(log_probs)]),
        written=np.concatenate([written[place] for place in sorted(written)]) if written else None,
    )
