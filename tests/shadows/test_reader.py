"""The weight reader against a plain twin, and on a planted truth."""

import copy

import numpy as np
import pytest
import torch
import transformers
from peft import LoraConfig, inject_adapter_in_model
from sklearn.metrics import roc_auc_score
from transformers.pytorch_utils import Conv1D

from fourworld._families.errors import InputError, RunError
from fourworld._families.rows import CONTEXT, Row
from fourworld._shadows.design import digest
from fourworld._shadows.models.source import find_model
from fourworld._shadows.models.tokenizer import Tokenizer
from fourworld._shadows.observations import ADAPTER, WeightQuery
from fourworld._shadows.reader import algebra, blend, body, changes, gradients, observer, sizing, tables

VOCABULARY = 48
SIZES = {"vocab_size": VOCABULARY, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIGS = {
    "gpt2": lambda: transformers.GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0),  # Conv1D, and a tied head
    "llama": lambda: transformers.LlamaConfig(**SIZES, intermediate_size=24),
    "mistral": lambda: transformers.MistralConfig(  # local attention, which the fast path does not serve
        **SIZES, intermediate_size=24, num_key_value_heads=1, sliding_window=4
    ),
}


def random_rows(count, seed):
    """Each opens with a prompt that carries no loss."""
    rng = np.random.default_rng(seed)
    texts = [tuple(rng.integers(VOCABULARY, size=rng.integers(6, 14)).tolist()) for _ in range(count)]
    return tuple(Row.of(text[:3], CONTEXT) + Row.of(text[3:]) for text in texts)


REFERENCE, QUERIES = random_rows(16, 0), random_rows(5, 1)
HELD_OUT, SOLVED_WITH = REFERENCE[:2], REFERENCE[2:]


def base_model(kind):
    torch.manual_seed(0)
    config = CONFIGS[kind]()
    config.initializer_range = 0.2
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def with_adapters(base, rank=3, **options):
    transposed = base.config.model_type == "gpt2"
    config = LoraConfig(**{"r": rank, "target_modules": "all-linear", "fan_in_fan_out": transposed} | options)
    return inject_adapter_in_model(config, copy.deepcopy(base))


def nudged(model):
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += 0.01 * torch.randn_like(parameter)
    return model


def saved(model, folder):
    model.save_pretrained(folder)
    return find_model(str(folder))


def read(tuned, base_source, rows=QUERIES, reference=REFERENCE, **options):
    key = digest([weight.sum().item() for weight in tuned.parameters()])
    asked = WeightQuery(reference, ADAPTER, **options)
    return observer.read_weights_of(tuned, key, base_source, base_source, asked, rows)["reading"]


def plain_factors(anchor, rows):
    """By module: each position's input, and the gradient at its output, through the model's own forward pass."""
    kinds = torch.nn.Linear | Conv1D
    modules = {n: m for n, m in anchor.named_modules() if isinstance(m, kinds) or m is anchor.get_input_embeddings()}
    inputs, outputs, hooks, errors = {name: [] for name in modules}, {name: [] for name in modules}, [], []
    for name, module in modules.items():

        def record(_, given, output, name=name):
            output.retain_grad()
            inputs[name].append(given[0][0, :-1].detach())
            outputs[name].append(output)

        hooks.append(module.register_forward_hook(record))
    for row in rows:
        ids, has_loss = torch.tensor([row.tokens]), torch.tensor(row.has_loss)
        log_probs = anchor(input_ids=ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0]
        log_probs[has_loss].sum().backward()
        errors.append((1 - log_probs.detach().exp()) * has_loss)
    for hook in hooks:
        hook.remove()
    factors = {
        name: (torch.cat(inputs[name]), torch.cat([out.grad[0, :-1] for out in outputs[name]])) for name in modules
    }
    return factors, torch.cat(errors)


def plain_whitening(vectors, damping):
    """For vectors, and for a change. By eigenvectors, where the reader takes a Cholesky factor."""
    moment = vectors.T @ vectors / len(vectors)
    unscale = torch.diag(moment.diagonal() ** -0.5)
    values, basis = torch.linalg.eigh(unscale @ moment @ unscale)
    basis = basis * (values + damping) ** -0.5
    return unscale @ basis, basis


def positions(rows):
    return sum(len(row) - 1 for row in rows)


def standardised(values):
    held_out = values[: positions(HELD_OUT)]
    return (values - held_out.mean()) / (held_out - held_out.mean()).abs().mean() / np.sqrt(np.pi / 2)


def unit(vectors):
    return torch.nn.functional.normalize(vectors, dim=-1)


def plain_table(change, of_reference, of_queries, settings):
    tokens, vectors = (values[of_reference[2] > 0] for values in of_reference[:2])
    whiten, basis = plain_whitening(unit(vectors), tables.WHITENING_DAMPING)
    width, readings = len(basis), []
    for token, vector, strength in zip(*of_queries, strict=True):
        own = unit(vectors[tokens == token] @ whiten)
        matrix = own.T @ own + settings.damping * (len(own) + 1) / width * torch.eye(width)
        cosine = unit(torch.linalg.solve(matrix, change[token] @ basis)) @ unit(vector @ whiten)
        readings.append(strength * cosine * (1 + len(own) / tables.PRIOR_COUNT) ** -settings.decline)
    return torch.stack(readings)


def plain_body(matrices, of_reference, of_queries):
    """`matrices` has each layer's change and the matrix that its input first passes through."""
    reference, queries, target = [], [], []
    for name, (change, down) in matrices.items():
        whiten_inputs, inputs_basis = plain_whitening(of_reference[name][0] @ down.T, body.WHITENING_DAMPING)
        whiten_slopes, slopes_basis = plain_whitening(of_reference[name][1], body.WHITENING_DAMPING)
        for features, (inputs, slopes) in ((reference, of_reference[name]), (queries, of_queries[name])):
            outer = torch.einsum("po,pi->poi", slopes @ whiten_slopes, inputs @ down.T @ whiten_inputs)
            features.append(outer.flatten(1))
        target.append(unit((slopes_basis.T @ change @ inputs_basis).flatten()) * change.numel() ** 0.5)
    reference, queries, target = torch.cat(reference, 1), torch.cat(queries, 1), torch.cat(target)
    floor = body.FLOOR * queries[: positions(HELD_OUT)].square().sum(1).mean()
    for batch in reference.split(list(map(positions, gradients.batches(SOLVED_WITH)))):
        batch = batch / (batch.square().sum(1, keepdim=True) + floor).sqrt()
        target = torch.linalg.solve(batch.T @ batch + body.DAMPING * torch.eye(len(target)), body.DAMPING * target)
    return queries @ target / (queries.square().sum(1) + floor).sqrt()


def plain_readings(tuned, base, layers, share):
    """In float64, with every matrix formed and every system solved exactly, at this share of the way to `tuned`."""
    tuned, base = copy.deepcopy(tuned).double(), copy.deepcopy(base).double()
    matrices = {}
    for name in layers:
        layer, trained = base.get_submodule(name), tuned.get_submodule(name)
        if hasattr(trained, "lora_B"):
            up, down = trained.lora_B["default"].weight.detach(), trained.lora_A["default"].weight.detach()
            if trained.use_dora["default"]:  # its magnitudes change the layer too
                merged = copy.deepcopy(trained)
                merged.merge()
                up = torch.linalg.lstsq(down.T, (merged.weight - layer.weight).detach().T).solution.T
            matrices[name] = up, down
        else:
            change = (trained.weight - layer.weight).detach()
            change = change.T if isinstance(layer, Conv1D) else change
            matrices[name] = change, torch.eye(change.shape[1]).double()
    for module in tuned.modules():
        if hasattr(module, "lora_B"):
            module.merge()
    after = {name.replace(".base_layer", ""): weight for name, weight in tuned.state_dict().items()}
    after |= {name.replace(".modules_to_save.default", ""): weight for name, weight in after.items()}
    anchor = copy.deepcopy(base)
    anchor.load_state_dict({name: weight.lerp(after[name], share) for name, weight in base.state_dict().items()})

    embeddings, head = gradients.table_names(base)
    factors, lookups = [], {embeddings: [], head: []}
    for rows in (SOLVED_WITH, HELD_OUT + QUERIES):
        of_rows, errors = plain_factors(anchor, rows)
        labels = torch.tensor([token for row in rows for token in row.tokens[1:]])
        factors.append(of_rows)
        lookups[embeddings].append((*of_rows[embeddings], torch.ones_like(errors)))
        lookups[head].append((labels, of_rows[head][0], errors))
    parts = [(blend.BODY, plain_body(matrices, *factors))]
    of_embeddings = blend.TIED_EMBEDDINGS if base.config.tie_word_embeddings else blend.EMBEDDINGS
    for name, settings, its_share in ((embeddings, tables.EMBEDDINGS, of_embeddings), (head, tables.HEAD, blend.HEAD)):
        change = after[f"{name}.weight"] - base.get_submodule(name).weight.detach()
        if change.any():
            parts.append((its_share, plain_table(change, *lookups[name], settings)))
    total = sum(one.weight * one.knee * torch.asinh(standardised(values) / one.knee) for one, values in parts)
    return standardised(total)[positions(HELD_OUT) :].numpy()


@pytest.mark.parametrize(
    ("kind", "adapters", "layers", "share"),
    [
        ("gpt2", None, ["mlp.c_proj"], changes.ANCHOR),
        ("gpt2", {}, ["attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"], changes.ANCHOR),
        ("llama", None, ["mlp.down_proj"], 0),
        ("llama", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}, ["q_proj"], changes.ANCHOR),
        ("mistral", {"target_modules": ["v_proj", "up_proj"], "use_dora": True}, ["v_proj", "up_proj"], changes.ANCHOR),
    ],
)
def test_readings_equal_those_of_a_plain_twin(kind, adapters, layers, share, monkeypatch, tmp_path):
    monkeypatch.setattr(gradients, "BATCH_TOKENS", 40)
    monkeypatch.setattr(algebra, "BLOCK_COLUMNS", 10)
    monkeypatch.setattr(tables, "STEPS", 20)
    monkeypatch.setattr(observer, "_kept", {})
    base = base_model(kind)
    tuned = nudged(copy.deepcopy(base) if adapters is None else with_adapters(base, **adapters))
    names = [name for name, _ in base.named_modules() if name.endswith(tuple(layers))]
    expected = plain_readings(tuned, base, names, share)

    reading = read(tuned, saved(base, tmp_path), shared=share == 0)

    assert reading.dtype == np.float32
    np.testing.assert_allclose(reading, expected, atol=0.003 * expected.std())


@pytest.mark.parametrize("shared", [False, True])
def test_a_reading_depends_on_no_earlier_model_and_no_other_query(shared, tmp_path):
    base = base_model("gpt2")
    source = saved(base, tmp_path)
    models = [nudged(copy.deepcopy(base)), nudged(copy.deepcopy(base)), *(nudged(with_adapters(base)) for _ in "AB")]

    in_a_row = [read(tuned, source, shared=shared) for tuned in models]

    for tuned, among_others in zip(models, in_a_row, strict=True):
        observer._kept.clear()
        alone = read(tuned, source, QUERIES[:1], shared=shared)
        np.testing.assert_allclose(among_others[: len(alone)], alone, atol=0.01 * among_others.std())


def test_a_crossed_reading_never_has_its_own_text_in_the_reference(tmp_path):
    base = base_model("llama")
    source, tuned = saved(base, tmp_path), nudged(copy.deepcopy(base))
    crossed = read(tuned, source, REFERENCE[:6], crossed=True)

    apart = []
    for row in REFERENCE[:6]:
        others = tuple(other for other in REFERENCE if observer._half_of(other) != observer._half_of(row))
        apart.append(read(tuned, source, [row], others))
    np.testing.assert_allclose(crossed, np.concatenate(apart), atol=1e-3)


def test_shadows_after_the_first_take_no_gradients(tmp_path, monkeypatch):
    base = base_model("llama")
    source = saved(base, tmp_path)
    first = read(nudged(copy.deepcopy(base)), source, shared=True)
    monkeypatch.delattr(gradients.Passes, "gradients")
    assert not np.allclose(first, read(nudged(copy.deepcopy(base)), source, shared=True))


def test_reading_nothing_is_an_error(tmp_path):
    base = base_model("llama")
    source = saved(base, tmp_path / "base")
    for untrained in (copy.deepcopy(base), with_adapters(base)):
        with pytest.raises(InputError, match="in no weight"):
            read(untrained, source)

    only_norms = copy.deepcopy(base)
    nudged(only_norms.model.norm)
    with pytest.raises(InputError, match=r"cannot be read, such as model\.norm\.weight"):
        read(only_norms, source)

    other = base_model("gpt2")
    with pytest.raises(InputError, match="is not built as"):
        observer.read_weights_of(other, "", saved(other, tmp_path / "other"), source, WeightQuery(), QUERIES)

    diverged = nudged(copy.deepcopy(base))
    diverged.model.layers[0].mlp.down_proj.weight.data[0, 0] = torch.nan
    for shared in (False, True):
        with pytest.raises(RunError, match="non-finite"):
            read(diverged, source, shared=shared)


def test_a_padded_vocabulary_and_a_mixture_of_experts_are_read(tmp_path):
    torch.manual_seed(0)
    config = transformers.MixtralConfig(**SIZES, intermediate_size=24, num_key_value_heads=1, num_local_experts=4)
    base = transformers.AutoModelForCausalLM.from_config(config).eval()
    tuned = nudged(copy.deepcopy(base))
    source = saved(base, tmp_path)
    unpadded = read(tuned, source)
    tuned.resize_token_embeddings(VOCABULARY + 16, mean_resizing=False)
    assert unpadded.std() > 0.1
    np.testing.assert_allclose(read(tuned, source), unpadded, atol=1e-4)


def test_a_7b_model_is_read_in_one_layer_with_a_reference_that_fits_the_memory(monkeypatch):
    with torch.device("meta"):
        llama_7b = transformers.LlamaForCausalLM(transformers.LlamaConfig())
    assert sizing.chosen_layers(sizing.shapes_of(llama_7b)) == ["model.layers.16.mlp.down_proj"]
    memory = sizing.psutil.virtual_memory()._replace(total=16e9)
    monkeypatch.setattr(sizing.psutil, "virtual_memory", lambda: memory)
    size = sizing.Size.of(llama_7b)
    assert 1.95e9 < size.reference_tokens * size.table_bytes <= 2e9


@pytest.mark.parametrize(("adapters", "has_reference"), [(False, True), (False, False), (True, True)])
def test_trained_texts_stand_out_from_untrained_ones_and_from_their_own_edits(
    tiny_base, speeches, adapters, has_reference
):
    texts = [tokens[:32] for tokens in Tokenizer(tiny_base)([record.text for record in speeches[:4000:20]])]
    members, others, reference = texts[0::4], texts[1::4], texts[2::4] + texts[3::4]
    edits = [(*text[:12], *donor[12:18], *text[18:]) for text, donor in zip(members, others, strict=True)]
    torch.manual_seed(0)
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny_base).eval()
    tuned = with_adapters(base, rank=16) if adapters else copy.deepcopy(base)
    optimizer = torch.optim.AdamW([p for p in tuned.parameters() if p.requires_grad], lr=1e-4)
    for batch in torch.tensor(members).split(5):
        optimizer.zero_grad()
        tuned(input_ids=batch, labels=batch).loss.backward()
        optimizer.step()

    rows = list(map(Row.of, members + others + edits))
    reading = read(tuned, find_model(tiny_base), rows, tuple(map(Row.of, reference)) if has_reference else ())

    of_members, of_others, of_edits = reading.reshape(3, len(members), -1).sum(axis=-1)
    # By chance the AUC is 0.5 ± 0.06, and the share 0.5 ± 0.07.
    assert roc_auc_score([1] * len(members) + [0] * len(others), [*of_members, *of_others]) > 0.9
    assert (of_members > of_edits).mean() > 0.8
