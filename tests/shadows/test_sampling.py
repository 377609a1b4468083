"""The probability of a continuation, and the model's own writing, against transformers' `generate`."""

from collections import Counter

import pytest
import torch
from scipy.stats import binom

from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.loading import load_causal_lm
from fourworld._shadows.models.source import find_model
from fourworld._shadows.observations import Continuation, Continued, QuerySet, Sampling


@pytest.fixture(scope="module")
def model(tiny_base):
    return load_causal_lm(find_model(tiny_base))


def ask(folder, queries, sampling):
    ((arrays, _),) = run_stack(Stack([Job(find_model(folder), QuerySet(tuple(queries), sampling=sampling))]), "cpu")
    return Continued(**arrays)


def test_probabilities_are_the_frequencies_of_real_sampling(tiny_base, model):
    prompt, tries = (5, 6, 7), 2000
    torch.manual_seed(0)
    rows = model.generate(torch.tensor([prompt] * tries), do_sample=True, top_k=3, max_new_tokens=2)
    counts = Counter(tuple(row[3:]) for row in rows.tolist())
    never = next(token for token in range(9) if all(token != drawn[0] for drawn in counts))
    queries = [Continuation(prompt, tokens) for tokens in [(never,), *counts]]

    outside, *probabilities = ask(tiny_base, queries, Sampling(top_k=3)).probabilities()

    assert outside == 0
    assert sum(probabilities) == pytest.approx(1)
    for count, probability in zip(counts.values(), probabilities, strict=True):
        low, high = binom.interval(0.9999, tries, probability)
        assert low <= count <= high


@pytest.mark.parametrize("top_k", [1, 40, None])
def test_anyone_can_repeat_what_the_model_wrote_from_its_prompt_and_seed(tiny_base, model, top_k):
    queries = [Continuation((5, 6, 7), (1,) * 6), Continuation((9,), (1,) * 4), Continuation((8, 9, 10), (1,) * 3)]

    answer = ask(tiny_base, queries, Sampling(top_k, seed=7))

    for place, (prompt, tokens) in enumerate(queries):
        torch.manual_seed(7)
        alone = model.generate(torch.tensor([prompt]), do_sample=True, top_k=top_k or 0, max_new_tokens=len(tokens))
        assert answer.written_after(place) == tuple(alone[0, len(prompt) :].tolist())
