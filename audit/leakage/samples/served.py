"""A language model behind a completions server."""

from functools import partial

from fourworld._audit.leakage.given import Given
from fourworld._audit.leakage.samples import language
from fourworld._audit.leakage.samples.base import Direct, Sample
from fourworld._audit.observers.served import REPLIES, SERVED, Served
from fourworld._audit.runs.frozen import Exhibit
from fourworld._audit.runs.runner import Runner
from fourworld._families.errors import InputError
from fourworld._families.shingles import Tokens
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import Arrays, QuerySet

LACKING = {
    "probe": "reads the weights, which a server does not give. Give the model's files.",
    "min_k_plus_plus": "reads every token's probability, which a server does not give. Give the model's files.",
}


def from_server(given: Given) -> Sample:
    server = Served(given.model)
    server.check_task("causal_lm" if given.task == "auto" else given.task)
    if given.base is None:
        raise InputError("A server does not say how its model reads text. Give --base, whose tokenizer is used.")
    tokenizer = Tokenizer(given.base, given.trust.code)

    def ask(asked: QuerySet[Tokens], runner: Runner) -> tuple[Arrays, Exhibit]:
        return server.answers(asked, tokenizer, runner.store.root / REPLIES, runner.progress)

    def asking(asked: QuerySet[Tokens]) -> Direct:
        return Direct(partial(ask, asked), [note for note in server.notes(asked) if note != SERVED.message])

    sample = language.without_files(given, tokenizer, asking, LACKING)
    sample.notices.append(SERVED)
    return sample
