"""A model without the tokens that some texts never use. In a small model most of the work is the vocabulary's."""

import json
from collections.abc import Sequence
from pathlib import Path

import tokenizers
import torch
import transformers


def save_with_cut_vocabulary(name: str, texts: Sequence[str], folder: Path, end_of_text: str | None = None) -> None:
    """For a byte-level BPE. The texts are cut into the same tokens as before."""
    whole = transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer
    settings = json.loads(whole.to_str())
    vocabulary, merges = settings["model"]["vocab"], settings["model"]["merges"]
    tokens = [encoding.tokens for encoding in whole.encode_batch(list(texts))]
    kept = {token for token in vocabulary if len(token) == 1 or token == end_of_text}.union(*tokens)
    for left, right in reversed(merges):
        if left + right in kept:
            kept |= {left, right}
    order = sorted(kept, key=whole.token_to_id)
    settings["model"]["vocab"] = {token: number for number, token in enumerate(order)}
    settings["model"]["merges"] = [pair for pair in merges if {*pair, "".join(pair)} <= kept]
    cut = tokenizers.Tokenizer.from_str(json.dumps(settings | {"added_tokens": [], "post_processor": None}))
    assert [encoding.tokens for encoding in cut.encode_batch(list(texts))] == tokens
    transformers.PreTrainedTokenizerFast(tokenizer_object=cut, eos_token=end_of_text).save_pretrained(folder)

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    rows = [whole.token_to_id(token) for token in order]
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight = torch.nn.Parameter(layer.weight[rows].detach())
    model.config.vocab_size = len(rows)
    model.tie_weights()
    if end_of_text:
        for config in (model.config, model.generation_config):
            config.bos_token_id = config.eos_token_id = order.index(end_of_text)
    model.save_pretrained(folder)
