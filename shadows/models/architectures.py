"""What differs between a plain causal LM, a multimodal wrapper around one, and an encoder-decoder.

An encoder-decoder reads the same rows as the others: the prompt, its decoder's start token, and then the answer.
"""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from fourworld._families.shingles import Tokens

LANGUAGE_PARTS = ("language_model", "text_model")  # transformers' names for the language model in a wrapper


def auto_class(config: Any, *, with_wrapper: bool = False) -> Any:
    """By default a wrapper's other parts are left out, where transformers can do that."""
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    is_wrapper = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if is_wrapper and (with_wrapper or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def table_names(model: Any) -> tuple[str, ...]:
    """Of the input embeddings, and of the vocabulary head if there is one."""
    names = {module: name for name, module in model.named_modules()}
    embedder = model.get_decoder() if model.config.is_encoder_decoder else model
    tables = embedder.get_input_embeddings(), model.get_output_embeddings()
    return tuple(names[table] for table in tables if table is not None)


def language_part(model: Any) -> str:
    """How the names begin in the module that holds the input embeddings."""
    return table_names(model)[0].rpartition(".")[0] + "."


def naming_as(base: Any, model: Any) -> Callable[[str], str]:
    """The base's name for a part of the model. They differ where only one of the two has a wrapper."""
    prefixes = {language_part(model): language_part(base), table_names(model)[-1]: table_names(base)[-1]}

    def renamed(name: str) -> str:
        prefix = next(filter(name.startswith, prefixes), None)
        return name if prefix is None else prefixes[prefix] + name.removeprefix(prefix)

    return renamed


def _inputs(model: Any, tokens: Tokens) -> dict[str, Any]:
    inputs = {"input_ids": tokens}
    if model.config.is_encoder_decoder:
        starts = [place for place, token in enumerate(tokens) if token == model.config.decoder_start_token_id]
        start = max(starts, default=0)
        inputs = {"input_ids": tokens[:start] or (model.config.eos_token_id,), "decoder_input_ids": tokens[start:]}
    return {name: torch.tensor([ids], device=model.device) for name, ids in inputs.items()} | {"use_cache": False}


def at_every_position(values: torch.Tensor, positions: int) -> torch.Tensor:
    """A decoder has no values for the prompt, which gets zeros."""
    if missing := positions - len(values):
        return torch.cat([values.new_zeros(missing, *values.shape[1:]), values])
    return values


def next_logits(model: Any, tokens: Tokens) -> torch.Tensor:
    """(tokens, vocabulary): for what follows each."""
    return at_every_position(model(**_inputs(model, tokens)).logits[0], len(tokens))


def head_inputs(model: Any, tokens: Tokens) -> torch.Tensor:
    """(tokens, width), from the model's own forward pass. The head itself is spared all positions but one."""
    taken = []

    def take(_: torch.nn.Module, given: tuple[torch.Tensor]) -> torch.Tensor:
        taken.append(given[0][0])
        return given[0][:, -1:].detach()

    with model.get_output_embeddings().register_forward_pre_hook(take):
        model(**_inputs(model, tokens))
    return at_every_position(taken[0], len(tokens))
