"""The weight reader for text classifiers: its gradients against a plain twin, and a planted truth."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from sklearn.metrics import roc_auc_score

from fourworld._families.errors import InputError
from fourworld._families.labelled import Labelled
from fourworld._families.rows import Row
from fourworld._shadows.design import digest
from fourworld._shadows.models.source import find_base
from fourworld._shadows.observations import WeightQuery
from fourworld._shadows.reader.classifier import read_classifier
from fourworld._shadows.reader.gradients import dense_layers, table_names
from fourworld._shadows.reader.margins import LabelledRow, MarginPasses, keeps_positions

VOCABULARY, TRAINED_TOKENS = 300, 280
SIZES = {"vocab_size": VOCABULARY, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def classifier(kind):
    torch.manual_seed(0)
    # The one layer that is read gets over three weights for each token of a half of the reference.
    sizes = SIZES | {"intermediate_size": 128, "num_labels": 3, "pad_token_id": 0, "initializer_range": 0.1}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


def examples(count, seed):
    rng = np.random.default_rng(seed)
    texts = [tuple(rng.integers(1, TRAINED_TOKENS, size=rng.integers(8, 12)).tolist()) for _ in range(count)]
    return [Labelled(text, int(rng.integers(3))) for text in texts]


MEMBERS, OTHERS = examples(96, 0), examples(96, 1)


def trained(model, is_trained=lambda name: True):
    model = copy.deepcopy(model)
    weights = [weight for name, weight in model.named_parameters() if is_trained(name)]
    optimizer = torch.optim.AdamW(weights, lr=1e-3, weight_decay=0.1)
    for start in range(0, len(MEMBERS), 8):
        texts, labels = zip(*MEMBERS[start : start + 8], strict=True)
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), batch_first=True)
        optimizer.zero_grad()
        model(input_ids=ids, attention_mask=ids > 0, labels=torch.tensor(labels)).loss.backward()
        optimizer.step()
    return model


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """The classifier before training, and the files of its body alone."""
    model, folder = classifier("bert"), tmp_path_factory.mktemp("bert")
    model.base_model.save_pretrained(folder)
    return model, replace(find_base(str(folder), "text_classifier"), classes=3)


def read(model, source, queries):
    key = digest([weight.sum().item() for weight in model.parameters()])
    asked = WeightQuery.for_classifier([text for text, _ in MEMBERS + OTHERS], crossed=True)
    return read_classifier(model, key, source, source, asked, queries)["reading"]


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_a_records_positions_add_up_to_the_gradient_of_its_margin(kind):
    model = classifier(kind)
    layers, (table,) = dense_layers(model), table_names(model)
    rows = [LabelledRow(text, Row.of(text).roles, label) for text, label in MEMBERS[:4]]
    found = MarginPasses(copy.deepcopy(model).requires_grad_(False), layers).gradients(rows)

    assert len(set(map(len, rows))) > 1 and len(layers) >= 12
    for row, places in zip(rows, torch.arange(found.positions).split(list(map(len, rows))), strict=True):
        model.zero_grad()
        model(input_ids=torch.tensor([row.tokens])).logits.softmax(dim=1)[0, row.label].logit().backward()
        expected = model.get_input_embeddings().weight.grad
        tokens, vectors = found.tables[table].tokens[places], found.tables[table].vectors[places]
        summed = torch.zeros_like(expected).index_add_(0, tokens, vectors)
        scale = expected.norm() / summed.norm()
        assert float(vectors.square().sum(dim=1).mean()) == pytest.approx(1, abs=1e-4)
        torch.testing.assert_close(scale * summed, expected, atol=1e-4, rtol=1e-3)
        for name, factors in found.layers.items():
            summed = factors.slopes[places].T @ factors.inputs[places]
            torch.testing.assert_close(scale * summed, model.get_submodule(name).weight.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("frozen", ["nothing", "embeddings"])
def test_members_stand_out_and_other_records_do_not(base, frozen):
    start, source = base
    model = trained(start, lambda name: frozen not in name)
    readings = read(model, source, MEMBERS + OTHERS)
    of_members, of_others = np.split(readings, 2)
    # By chance an AUC of 96 against 96 has a standard deviation of 0.042.
    assert roc_auc_score([1] * 96 + [0] * 96, [*of_members, *of_others]) > 0.5 + 4 * 0.042

    # Being in the reference, as all members are, must not be what sets a record apart.
    outside = read(model, source, examples(96, 2))
    assert abs(roc_auc_score([1] * 96 + [0] * 96, [*of_others, *outside]) - 0.5) < 3 * 0.042


def test_a_token_that_only_decayed_counts_against_a_record_and_no_other_query_matters(base):
    start, source = base
    model = trained(start)
    edited = [Labelled((*text, TRAINED_TOKENS), label) for text, label in MEMBERS[:20]]
    readings = read(model, source, MEMBERS + edited)
    assert readings[96:].max() < np.median(readings[:96]) - 5
    np.testing.assert_allclose(read(model, source, MEMBERS[5:6]), readings[5:6], atol=0.02)


def test_reading_nothing_is_an_error(base):
    start, source = base
    with pytest.raises(InputError, match="only in weights that cannot be read"):
        read(trained(start, lambda name: "classifier" in name), source, MEMBERS)


def test_a_model_that_pads_its_input_is_not_read():
    config = transformers.LongformerConfig(**SIZES, intermediate_size=40, attention_window=4)
    assert not keeps_positions(transformers.LongformerForSequenceClassification(config))
