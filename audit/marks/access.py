"""Putting the sites to a model, from its files or through a server."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fourworld._audit.marks.manifest import Answers
from fourworld._audit.marks.queries import PASSAGE_TOKENS, text_queries, token_queries
from fourworld._audit.modalities.base import Inputs
from fourworld._audit.modalities.pairing import check_reads
from fourworld._audit.modalities.text.texts import Texts
from fourworld._audit.observers import observer_for
from fourworld._audit.observers.base import Observed, Observer
from fourworld._audit.observers.served import REPLIES, Served
from fourworld._audit.runs.frozen import Exhibit
from fourworld._audit.runs.runner import Runner
from fourworld._families.marks.sites import MarkedText
from fourworld._families.records import DEFAULT_FIELDS
from fourworld._shadows.endpoint.client import Endpoint
from fourworld._shadows.models.source import Trust, find_model
from fourworld._shadows.models.tokenizer import has_tokenizer
from fourworld._shadows.observations import QuerySet, WeightQuery
from fourworld._shadows.store import Store, checksum

TASK = "causal_lm"


@dataclass
class ServedModel:
    """It is sent text, so its tokenizer may be as secret as its base."""

    address: str
    texts: Sequence[MarkedText]

    def note(self) -> str:
        queries, _ = text_queries(self.texts)
        words = sum(len(query.split()) for query in queries)
        return f"The run sends {len(queries):,} requests with {words:,} words, after a few that test the server."

    def ask(self, runner: Runner) -> tuple[Answers, Observed]:
        queries, spans = text_queries(self.texts)
        endpoint = Endpoint(self.address, Store(runner.store.root / REPLIES), runner.progress)
        arrays = {"log_probs": endpoint.text_log_probs(queries)}
        key = checksum("served", arrays)
        runner.store.put_observation(key, arrays)
        model = Exhibit(role="audited model", name=endpoint.name, sha256=key)
        return Answers(observation=key, spans=tuple(spans)), Observed(key, [model])


class LocalModel:
    """Each reads by its own tokenizer, so the base need not be related to the model."""

    def __init__(
        self, observer: Observer, texts: Sequence[MarkedText], name: str, base: str | None, trust: Trust
    ) -> None:
        from fourworld._shadows.models.loading import context_tokens

        source = find_model(name, TASK, trust, base)
        needs_base = source.adapter or not has_tokenizer(source.folder)
        self._observer = observer
        self._modality = Texts(Inputs(TASK, {}, base if needs_base else None, name, [], DEFAULT_FIELDS, trust))
        max_tokens = min(PASSAGE_TOKENS, context_tokens(source) or PASSAGE_TOKENS)
        self._queries, self._spans = token_queries(texts, self._modality.tokenizer, max_tokens)
        check_reads(source, self._queries)
        self.source, self._name = source, name
        self._weights: WeightQuery | None = None

    def read_weights_against(self, base: "LocalModel") -> bool:
        """False unless it was tuned from that base, and reads alike. Any other change of weights would be noise."""
        from fourworld._shadows.models.lineage import doubt

        is_other_model = base.source.sha256 != self.source.sha256 and not base.source.adapter
        if not is_other_model or base._queries != self._queries or doubt(self.source, base.source):
            return False
        self._modality = Texts(replace(self._modality.inputs, base=base._name))
        self._weights = WeightQuery()
        return True

    def note(self) -> str:
        reads = f"The model reads {len(self._queries):,} passages with {sum(map(len, self._queries)):,} tokens."
        return f"{reads} Its weights are read too, against its base's." if self._weights else reads

    def ask(self, runner: Runner) -> tuple[Answers, Observed]:
        asked = QuerySet(tuple(self._queries), weights=self._weights)
        observed = self._observer.observe(self._modality, asked, None, runner)
        observed = Observed(observed.key, observed.exhibits, [*self._modality.notices, *observed.notices])
        return Answers(observation=observed.key, spans=tuple(self._spans)), observed


def access_to(name: str, texts: Sequence[MarkedText], base: str | None, trust: Trust) -> ServedModel | LocalModel:
    """`base` is for an adapter, or for a model that has no tokenizer files."""
    observer = observer_for(name, None)
    assert observer
    return ServedModel(name, texts) if isinstance(observer, Served) else LocalModel(observer, texts, name, base, trust)
