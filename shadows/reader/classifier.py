"""Reading the weights of a text classifier that was tuned from a base: one reading for each record."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import normalize

from fourworld._families.errors import InputError
from fourworld._families.labelled import Labelled
from fourworld._families.rows import Row
from fourworld._families.shingles import Tokens
from fourworld._shadows.models.architectures import table_names
from fourworld._shadows.models.loading import Model, is_head, load_classifier
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.observations import ADAPTER, WEIGHT_FORMS, Arrays, WeightQuery
from fourworld._shadows.reader.changes import FineTune, least_precision, of_model
from fourworld._shadows.reader.gradients import dense_layers
from fourworld._shadows.reader.margins import LabelledRow, MarginPasses, keeps_positions
from fourworld._shadows.reader.observer import Reading, check_built_alike, check_readable, checked, frozen_base
from fourworld._shadows.reader.reader import Parts, Reader

LEAST_TURN = 1e-5  # in radians; rounding in float32 turns a decaying row by less
# Training cannot have met such a token, unless it cut the record short. So it counts heavily, but is no veto.
UNTOUCHED_READING = -40.0  # in spreads of a token's reading
UNREADABLE = "the weights of this architecture cannot be read"


class _MarginReading(Reading):
    def _reader(self, reference: Sequence[Row]) -> Reader:
        return Reader(self.base, MarginPasses(self.base, self.parts.layers), self.parts, reference)

    def _positions(self, row: Row) -> int:
        return len(row)


def _untouched_tokens(base: Model, tuned: FineTune, form: str) -> torch.Tensor:
    """(vocabulary,): whether a token's embedding points as it did in the base. Weight decay only shortens it."""
    (table,) = table_names(base)
    before = base.get_input_embeddings().weight.to(getattr(torch, form)).float()
    after = tuned.weights.get(f"{table}.weight", before)
    return (normalize(after) - normalize(before)).norm(dim=1) < LEAST_TURN


def _parts(base: Model, tuned: FineTune, is_untouched: torch.Tensor, reference: Sequence[Row]) -> Parts:
    """The embeddings if they were trained, since layers add no power to theirs. Otherwise layers."""
    tokens = torch.tensor([token for row in reference for token in row.tokens])
    if is_untouched[tokens].float().mean() < 0.5:  # a frozen table may still have a few added rows that changed
        return Parts(layers=(), tables=table_names(base))
    # The last layer has a gradient only at the one position from which the class is read.
    return replace(Parts.of(base, tuned, dense_layers(base)[:-1]), tables=())


def _put_head(base: Model, model: Model, tuned: FineTune) -> None:
    """Nobody knows the random head that training began with, so the tuned one stands in."""
    for name, weight in base.named_parameters():
        if is_head(name, base) and name in tuned.weights:
            weight.copy_(tuned.weights[name])
    base.config.pad_token_id = model.config.pad_token_id


def obstacle_in_classifier(source: ModelSource | None, base_source: ModelSource) -> str | None:
    """Why its weights cannot be read. The model's files need not be at hand."""
    base = load_classifier(base_source, new_head=True)
    if not keeps_positions(base):
        return UNREADABLE
    if source:
        model = load_classifier(replace(source, classes=base_source.classes), new_head=False)
        if all(is_head(name, base) for name in of_model(model, base, least_precision(model)).weights):
            return "only its head was trained"
    return None


def _loaded(source: ModelSource) -> Model:
    base = load_classifier(source, new_head=True)
    if not keeps_positions(base):
        raise InputError(f"{source.name}: {UNREADABLE}. Give --outputs-only.")
    return base


@torch.no_grad()
def read_classifier(
    model: Model,
    model_key: str,
    source: ModelSource,
    base_source: ModelSource,
    asked: WeightQuery,
    queries: Sequence[Labelled[Tokens]],
) -> Arrays:
    """The arrays that an observation gains. A shadow's `source` is its base."""
    check_built_alike(source, base_source, source.name)
    base_source = replace(base_source, classes=model.config.num_labels)
    base = frozen_base(base_source, model.device, lambda: _loaded(base_source))

    form = asked.form if asked.form not in ("", ADAPTER) else least_precision(model)  # adapters are read merged
    tuned = of_model(model, base, form)
    is_untouched = _untouched_tokens(base, tuned, form)
    parts = _parts(base, tuned, is_untouched, asked.reference)
    check_readable(tuned, parts, source.name, base_source.name)
    _put_head(base, model, tuned)

    rows = [LabelledRow(tokens, Row.of(tokens).roles, label) for tokens, label in queries]
    of_this_model = _MarginReading(model, model_key, base, tuned, parts)
    read = of_this_model.crossed if asked.crossed else of_this_model.at_anchor
    of_tokens = checked(read(asked.reference, rows), source.name)
    if parts.tables:
        tokens = torch.tensor([token for row in rows for token in row.tokens], device=base.device)
        # The pad token may close every record, and is seldom trained.
        of_tokens[is_untouched[tokens] & (tokens != base.config.pad_token_id)] = UNTOUCHED_READING

    # Dividing by the root of their number gives long and short records about one spread.
    of_rows = [values.sum() / math.sqrt(len(values)) for values in of_tokens.split(list(map(len, rows)))]
    return {"reading": torch.stack(of_rows).cpu().numpy(), "form": np.array([WEIGHT_FORMS.index(form)])}
