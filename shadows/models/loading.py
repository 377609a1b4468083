"""Loading a Hugging Face model in float32, whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError

from fourworld._families.errors import InputError
from fourworld._shadows.models import quantised
from fourworld._shadows.models.adapters import adapter_rows, is_of_wrapper, merged
from fourworld._shadows.models.architectures import auto_class, next_logits
from fourworld._shadows.models.embeddings import grow_embeddings
from fourworld._shadows.models.hub import first_line
from fourworld._shadows.models.lazy import lazy_weights
from fourworld._shadows.models.source import ModelSource, read_settings

Model = Any  # a transformers.PreTrainedModel

MOST_HELD_PARAMETERS = 250_000_000  # a larger model that is only read stays in its files

UNLOADABLE = ImportError, OSError, ValueError, TypeError, LookupError, RuntimeError, SafetensorError, UnpicklingError


def load_config(folder: Path, remote_code: bool = False) -> Any:
    try:
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=remote_code)
    except (OSError, ValueError, StrictDataclassError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{folder}: the model needs code of its own to be run. If you have read and trust it, give "
                "--trust-remote-code."
            ) from error
        raise InputError(f"{folder}: config.json cannot be used ({error}). Save the model again.") from error


def parameter_count(kind: Any, config: Any) -> int:
    with torch.device("meta"):
        return kind.from_config(config, trust_remote_code=False).num_parameters()


def _language_model_class(source: ModelSource) -> Any:
    """An adapter is put on the class that it was trained on."""
    with_wrapper = source.adapter is not None and is_of_wrapper(source.adapter)
    return auto_class(load_config(source.folder, source.trust.code), with_wrapper=with_wrapper)


@cache
def skeleton(source: ModelSource) -> Model:
    """The model on the meta device, with shapes and no weights."""
    config = load_config(source.folder, source.trust.code)
    kind, what = _language_model_class(source), "a causal LM"
    if source.task == "text_classifier":
        kind, what = transformers.AutoModelForSequenceClassification, "a classifier"
    try:
        with torch.device("meta"):
            return kind.from_config(config, trust_remote_code=source.trust.code)
    except UNLOADABLE as error:
        raise InputError(f"{source.name}: does not load as {what} ({first_line(error)}). Give one.") from error


def is_streamed(source: ModelSource) -> bool:
    """Whether a causal LM that is only read takes its weights from their files, a layer at a time."""
    is_pickled = any(path.suffix != ".safetensors" for path in source.weight_files)
    if source.task != "causal_lm" or is_pickled or source.quantisation:
        return False
    return skeleton(source).num_parameters() > MOST_HELD_PARAMETERS


def context_tokens(source: ModelSource) -> int | None:
    config = load_config(source.folder, source.trust.code).get_text_config()
    return getattr(config, "max_position_embeddings", None)


def embedding_rows(source: ModelSource) -> int:
    """How many tokens the model knows once it is loaded."""
    rows = load_config(source.folder, source.trust.code).get_text_config().vocab_size
    if source.adapter:
        rows = adapter_rows(source.adapter, rows)
    return max(rows, source.embeddings)


def check_fits(source: ModelSource, tokens: int, vocabulary_size: int) -> None:
    """Refuse a model that cannot read the records that it will be given."""
    context = context_tokens(source)
    if context and tokens > context:
        raise InputError(
            f"{source.name}: reads at most {context} tokens, and the recipe's max_tokens and offset come to "
            f"{tokens}. Lower them."
        )
    rows = embedding_rows(source)
    if rows < vocabulary_size:
        raise InputError(
            f"{source.name}: knows {rows} tokens, and the tokenizer has {vocabulary_size}. "
            "Give a model and a base that share a tokenizer."
        )


def _streaming_options(source: ModelSource) -> dict[str, Any]:
    """In place of the folder, for `from_pretrained`. The files are those that it would choose."""
    config, index = skeleton(source).config, source.folder / "model.safetensors.index.json"
    is_single = (source.folder / "model.safetensors").exists() or not index.exists()
    chosen = getattr(config, "transformers_weights", None) or ("model.safetensors" if is_single else index.name)
    names = read_settings(source.folder / chosen)["weight_map"].values() if chosen.endswith(".json") else [chosen]
    return {"config": config, "state_dict": lazy_weights(source.folder / name for name in sorted(set(names)))}


@contextmanager
def quietly() -> Iterator[None]:
    """The callers judge what is missing."""
    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


@quietly()
def load_pretrained(
    kind: Any, source: ModelSource, what: str, *, streamed: bool = False, **options: Any
) -> tuple[Model, list[str]]:
    """The model, and the weights that transformers drew at random because the files lack them."""
    try:
        if streamed:
            kind, options = type(skeleton(source)), options | _streaming_options(source)
        model, info = kind.from_pretrained(
            None if streamed else source.folder,
            dtype=torch.float32,  # checkpoints are often float16, in which one AdamW step gives non-finite weights
            use_safetensors=source.weight_files[0].suffix == ".safetensors",
            weights_only=True,
            trust_remote_code=source.trust.code,
            use_kernels=False,  # they are code from the hub
            output_loading_info=True,
            **quantised.loading_options(source),
            **options,
        )
        model.name_or_path = str(source.folder)
        model = quantised.in_float32(model, source, info["unexpected_keys"])
        if source.adapter:
            model = merged(model, source.adapter)
        grow_embeddings(model, source.embeddings)
    except UNLOADABLE as error:
        cause = first_line(error)
        if source.quantisation:
            raise quantised.refusal(source, cause) from error
        if isinstance(error, ImportError):
            raise InputError(f"{source.name}: needs a package that is missing ({cause}). Install it.") from error
        raise InputError(f"{source.name}: does not load as {what} ({cause}). Check that the copy is whole.") from error
    mismatched = [name for name, *_ in info["mismatched_keys"]]
    return model, sorted([*info["missing_keys"], *mismatched])


def check_whole(source: ModelSource, missing: list[str]) -> None:
    if missing:
        raise InputError(f"{source.name}: lacks {len(missing)} weights, such as {missing[0]}. Save the whole model.")


def is_head(weight_name: str, classifier: Model) -> bool:
    return not weight_name.startswith(f"{classifier.base_model_prefix}.") or ".pooler." in weight_name


def load_classifier(source: ModelSource, *, new_head: bool) -> Model:
    options: dict[str, Any] = {"num_labels": source.classes, "ignore_mismatched_sizes": True} if new_head else {}
    model, missing = load_pretrained(transformers.AutoModelForSequenceClassification, source, "a classifier", **options)
    body = [name for name in missing if not is_head(name, model)]
    check_whole(source, body if new_head else missing)
    if model.config.pad_token_id is None:
        model.config.pad_token_id = int(np.ravel(model.config.eos_token_id or 0)[0])
    return model


def load_causal_lm(source: ModelSource, streamed: bool = False) -> Model:
    """A streamed model cannot be trained."""
    model, missing = load_pretrained(_language_model_class(source), source, "a causal LM", streamed=streamed)
    check_whole(source, missing)
    with torch.no_grad():  # in two calls, since threads round the rows of one batch differently
        first, second = (next_logits(model, (1, 2, last))[:2] for last in (3, 4))
    if not torch.isfinite(first).all():
        raise InputError(f"{source.name}: gives non-finite outputs. Check that its training did not diverge.")
    if not torch.allclose(first, second, atol=1e-3):
        raise InputError(f"{source.name}: is not a causal LM: later tokens change earlier predictions. Give one.")
    return model
