"""What every model is asked, and what one answered. NumPy only."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.design import T, digest

Arrays = dict[str, np.ndarray]

READINGS = ("elbo", "memorisation", "sama", "trajectory", "layer_norms")
READER_VERSION = 3  # raise it when the same weights would read otherwise
LEAST_REFERENCE_TOKENS = 4096
SHADOWS_SHARE = 1 / 8  # of the reference, since each shadow pays for a solve
CLASSIFIER_REFERENCE_TOKENS = 16_000
ADAPTER = "adapter"
WEIGHT_FORMS = (ADAPTER, "float32", "bfloat16", "float16")  # in which a fine-tune may have been saved
# Extraction, after Cooper et al. (2025, arXiv:2505.12546)
HALF_WINDOW = 50  # tokens of a prompt, and of the continuation that must follow it
EXTRACTABLE = 0.001  # the least probability at which that continuation counts
OF_WEIGHTS = ("form", "unread")  # they describe the model, and no query
_NOT_PER_TOKEN = ("offsets", *OF_WEIGHTS, *READINGS)


def reference_tokens_with_shadows(tokens_alone: int) -> int:
    return max(LEAST_REFERENCE_TOKENS, int(SHADOWS_SHARE * tokens_alone))


@dataclass(frozen=True)
class WeightQuery:
    """Asks for the weight reader's reading of each token, too."""

    # Text of the kind that was trained on. A query that it holds would read low. With none, the model writes it.
    reference: tuple[Row, ...] = ()
    form: str = ""  # in which a shadow is read; a checkpoint is read as it was saved
    shared: bool = False  # gradients are taken at the base itself, once for a model and all its shadows
    crossed: bool = False  # the reference may hold queries: each is read against the half of it that does not
    images: tuple[Any, ...] = ()  # an image classifier's reference, with their labels

    @classmethod
    def drawn_from(cls, rows: Iterable[Row], tokens: int) -> Self:
        """The reference is the first rows, until they hold so many tokens."""
        reference = []
        for row in rows:
            if tokens <= 0:
                break
            if any(row.has_loss):
                reference.append(row)
                tokens -= len(row)
        return cls(tuple(reference))

    @classmethod
    def for_shadows(cls, rows: Iterable[Row], form: str = "", tokens_alone: int = 0) -> Self:
        """`tokens_alone` is how many a model with no shadows would get."""
        return replace(cls.drawn_from(rows, reference_tokens_with_shadows(tokens_alone)), form=form, shared=True)

    @classmethod
    def for_classifier(cls, texts: Iterable[tuple[int, ...]], *, crossed: bool = False) -> Self:
        """Drawn by hash, so that the texts' order plays no part."""
        rows = map(Row.of, sorted(set(texts), key=lambda text: digest("reference", text)))
        return replace(cls.drawn_from(rows, CLASSIFIER_REFERENCE_TOKENS), crossed=crossed)

    @property
    def sha256(self) -> str:
        reference = [(row.tokens, row.has_loss) for row in self.reference]
        return digest(READER_VERSION, reference, self.form, self.shared, self.crossed, *self.images)


class Continuation(NamedTuple):
    """Asks whether a causal LM goes on from the prompt with these tokens. Neither may be empty."""

    prompt: Tokens
    tokens: Tokens


class Sampling(NamedTuple):
    """How a model draws each token: at temperature 1, from the `top_k` likeliest. 1 is greedy, and None is all."""

    top_k: int | None = 40
    seed: int | None = None  # with one, the model also writes as many tokens of its own after each prompt


@dataclass(frozen=True)
class QuerySet(Generic[T]):
    queries: tuple[T, ...]
    moments: bool = False  # also the mean and spread of log-probability over the vocabulary
    readings: tuple[str, ...] = ()  # a diffusion LM's further passes: "elbo", "memorisation", "sama", "trajectory"
    contexts: Mapping[Any, Row] = field(default_factory=dict)  # of each text that is read inside a longer row
    weights: WeightQuery | None = None
    sampling: Sampling | None = None  # with it each query is a `Continuation`, and the answer is `Continued`

    @classmethod
    def of(cls, queries: Iterable[T], *, moments: bool = False, readings: tuple[str, ...] = ()) -> Self:
        """Sorted, so that the order tells the model's owner nothing of each query's role."""
        return cls(tuple(sorted(set(queries))), moments, readings)  # type: ignore[type-var]

    def within(self, rows: Iterable[Row]) -> Self:
        """With each query read inside the first of the rows that has its text."""
        first = {row.text: row for row in reversed(list(rows))}
        return replace(self, contexts={q: first[q] for q in self.queries if q in first and not first[q].is_plain})

    @property
    def rows(self) -> list[Row]:
        """What a language model reads for each query."""
        return [self.contexts.get(query) or Row.of(query) for query in self.queries]  # type: ignore[arg-type]

    @cached_property
    def key(self) -> str:
        contexts = [(row.tokens, row.text_places) for row in self.rows] if self.contexts else []
        further = filter(None, [self.weights, self.sampling])
        return digest(self.queries, self.moments, *self.readings, *contexts, *further)

    @cached_property
    def index(self) -> dict[T, int]:
        return {query: index for index, query in enumerate(self.queries)}

    def extended(self, queries: Iterable[T]) -> Self:
        """Every query keeps its place."""
        return replace(self, queries=tuple(dict.fromkeys([*self.queries, *queries])))


@dataclass(frozen=True)
class Logits:
    """A classifier's answer."""

    logits: NDArray[np.float32]  # (queries, classes)
    reading: NDArray[np.float32] | None = None  # (queries,): of the weights; higher is more like a trained record
    form: NDArray[np.int64] | None = None  # (1,): the place in `WEIGHT_FORMS` of the weights that were read

    def arrays(self) -> Arrays:
        return {name: values for name, values in vars(self).items() if values is not None}


@dataclass(frozen=True)
class Continued:
    """A causal LM's answer on continuations: one value for each of their tokens, query after query."""

    offsets: NDArray[np.int64]  # (queries + 1,): where each query begins
    log_probs: NDArray[np.float32]  # that sampling draws the token, after the true ones; -inf outside the top k
    written: NDArray[np.int32] | None = (
        None  # the model's own tokens, even after an end-of-text; -1 where a server stopped
    )

    def probabilities(self) -> NDArray[np.float64]:
        """(queries,): that one try gives the whole continuation (Cooper et al. 2025, arXiv:2505.12546)."""
        return np.exp(np.add.reduceat(self.log_probs.astype(np.float64), self.offsets[:-1]))

    def written_after(self, query: int) -> Tokens:
        assert self.written is not None
        tokens = self.written[self.offsets[query] : self.offsets[query + 1]]
        return tuple(tokens[tokens >= 0].tolist())

    def arrays(self) -> Arrays:
        return {name: values for name, values in vars(self).items() if values is not None}


@dataclass(frozen=True)
class Observation:
    """A language model's answer: one value for each token that has a predecessor, query after query."""

    offsets: NDArray[np.int64]  # (queries + 1,): where each query begins
    log_probs: NDArray[np.float32]
    rival_tokens: NDArray[np.int32]  # the likeliest token other than the record's own
    rival_log_probs: NDArray[np.float32]
    mu: NDArray[np.float32] | None = None
    sigma: NDArray[np.float32] | None = None
    reading: NDArray[np.float32] | None = None  # of the weights; higher is more like a trained token
    form: NDArray[np.int64] | None = None  # (1,): the place in `WEIGHT_FORMS` of the weights that were read
    unread: NDArray[np.float32] | None = None  # (1,): the share of a checkpoint's changed weights that cannot be read
    # A diffusion LM's readings have a row for each query.
    elbo: NDArray[np.float64] | None = None  # the mean masked loss of each draw
    memorisation: NDArray[np.float64] | None = None  # the same at each mask rate
    sama: NDArray[np.float32] | None = None  # (steps, masked tokens) losses, with zeros after the last
    trajectory: NDArray[np.float64] | None = None
    layer_norms: NDArray[np.float64] | None = None

    def __getitem__(self, query: int) -> Self:
        """The values of one query's tokens."""
        span = slice(*self.offsets[query : query + 2])
        arrays = {name: values[span] for name, values in self.arrays().items() if name not in _NOT_PER_TOKEN}
        return type(self)(offsets=np.array([0, span.stop - span.start]), **arrays)

    def of_texts(self, rows: Sequence[Row]) -> Self:
        """From the answers on whole rows, those on their texts: each token of a text but its first."""
        places = [start + np.array(row.text_places[1:]) - 1 for start, row in zip(self.offsets, rows, strict=False)]
        kept = np.concatenate(places)
        per_token = {name: values[kept] for name, values in self.arrays().items() if name not in _NOT_PER_TOKEN}
        return replace(self, offsets=np.cumsum([0, *map(len, places)]), **per_token)

    def readings(self, query: int) -> Arrays:
        return {name: own[query].astype(float) for name in READINGS if (own := getattr(self, name)) is not None}

    @property
    def is_top(self) -> NDArray[np.bool_]:
        return self.log_probs >= self.rival_log_probs

    def arrays(self) -> Arrays:
        return {name: values for name, values in vars(self).items() if values is not None}

    def positions(self, queries: Iterable[int]) -> NDArray[np.int64]:
        """Where these queries' tokens stand in each array, query after query."""
        return np.concatenate([np.arange(self.offsets[query], self.offsets[query + 1]) for query in queries])
