"""How far a running server's log-probabilities lie from those of the same model's files."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from fourworld._families.records import Record
from fourworld._families.records.chat import Conversation
from fourworld._families.speeches import state_of_the_union
from fourworld._shadows.endpoint.client import Endpoint
from fourworld._shadows.jobs import Job, Stack, run_stack
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import Observation, QuerySet
from fourworld._shadows.reading import first_passages
from fourworld._shadows.recipe import Recipe
from fourworld._shadows.store import Store

QUERIES, MAX_TOKENS = 4, 56


def _conversation(record: Record) -> Record:
    turns = {"system": "Be exact.", "user": "Quote the café's menu.", "assistant": record.text}
    messages = tuple({"role": role, "content": content} for role, content in turns.items())
    return Record(record.id, record.text, parts=Conversation(messages))


def compare(addresses: list[str], model: str) -> None:
    tokenizer = Tokenizer(model)
    records = [record for record in state_of_the_union() if len(record.text.split()) > MAX_TOKENS][::100][:QUERIES]
    if tokenizer.pretrained.chat_template:
        records = list(map(_conversation, records))
    passages = first_passages(records, tokenizer, Recipe(max_tokens=MAX_TOKENS), "causal_lm")
    asked = QuerySet.of(passages.texts).within(passages.rows.values())
    [(arrays, _)] = run_stack(Stack([Job(find_model(model), asked)]), "cpu")
    local = Observation(**arrays)
    for address in addresses:
        with tempfile.TemporaryDirectory() as folder:
            served = Endpoint(address, Store(Path(folder))).observe(asked, tokenizer)
        assert isinstance(served, Observation)
        gaps = np.abs(served.log_probs - local.log_probs)
        same_rivals = np.mean(served.rival_tokens == local.rival_tokens)
        print(
            f"{address}: {len(gaps)} tokens differ by {gaps.mean():.2g} nats on average, and by at most "
            f"{gaps.max():.2g}. {same_rivals:.1%} have the same likeliest other token."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or a hub name")
    parser.add_argument("addresses", nargs="+", help="of servers that run it")
    arguments = parser.parse_args()
    compare(arguments.addresses, arguments.model)
