"""The memory and time of `audit --shadows 0` on a random Llama of 7B's shape with LoRA, beside the dry run's estimates.

The model's files take 14 GB of disk while it runs.
"""

import argparse
import copy
import json
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

import fourworld
from fourworld._families.files import write_text

SHARD_TENSORS = 24
CLAIMS, CONTROLS, QUERY_TOKENS = 4, 9, 24
REFERENCE_ROWS, REFERENCE_TOKENS = 8, 64  # nearly a whole batch of the reader's, so that its activations count


def peak_bytes() -> int:
    """The most that this process has had resident, mapped pages of files included. Linux counts it in kB."""
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@torch.no_grad()
def plain_seconds(config: Any) -> float:
    """A token's time in transformers' own forward pass, in float32 and in memory. One layer stands for them all."""
    one_layer = copy.deepcopy(config)
    one_layer.num_hidden_layers = 1
    model = transformers.AutoModelForCausalLM.from_config(one_layer, dtype=torch.float32)
    tokens = torch.randint(config.vocab_size, (8, 64))
    for _ in range(2):  # the first warms up
        start = time.process_time()
        states = model.base_model(tokens, use_cache=False).last_hidden_state
        of_layer = time.process_time() - start
        model.get_output_embeddings()(states)
        of_head = time.process_time() - start - of_layer
    return (config.num_hidden_layers * of_layer + of_head) / tokens.numel()


def measured_audit(options: dict[str, Any], config: Any, tokens: int) -> fourworld.AuditResult:
    """Prints its cost. `tokens` are those of the claims, the controls and the reference."""
    preview = fourworld.plan_audit(**options)
    print(f"Dry run: {preview.seconds:.0f} s, {(preview.memory_bytes or 0) / 1e9:.2f} GB", flush=True)
    start = time.process_time()
    result = fourworld.audit(**options, progress=lambda done, total: print(f"{done} of {total} parts", flush=True))
    seconds = time.process_time() - start
    print(f"Run: {seconds:.0f} s of CPU, a peak of {peak_bytes() / 1e9:.2f} GB", flush=True)
    plain = plain_seconds(config)
    print(f"{seconds / tokens:.3f} s for each of {tokens} tokens, {seconds / tokens / plain:.1f} times {plain:.4f} s")
    return result


def _write_base(folder: Path, config: Any) -> None:
    """Each matrix is a random stretch of one pool of numbers, since drawing 7 billion would take minutes."""
    with torch.device("meta"):
        shapes = [(name, weight.shape) for name, weight in transformers.LlamaForCausalLM(config).named_parameters()]
    largest = max(shape.numel() for _, shape in shapes)
    pool = (config.initializer_range * torch.randn(largest + 2**20)).bfloat16()

    def drawn(shape: torch.Size) -> torch.Tensor:
        start = int(torch.randint(2**20, ()))
        return pool[start : start + shape.numel()].view(shape).clone() if len(shape) > 1 else pool.new_ones(shape)

    config.save_pretrained(folder)
    files: dict[str, str] = {}
    starts = range(0, len(shapes), SHARD_TENSORS)
    for number, start in enumerate(starts, 1):
        file = f"model-{number:05}-of-{len(starts):05}.safetensors"
        shard = {name: drawn(shape) for name, shape in shapes[start : start + SHARD_TENSORS]}
        save_file(shard, folder / file, {"format": "pt"})
        files |= dict.fromkeys(shard, file)
    write_text(folder / "model.safetensors.index.json", json.dumps({"metadata": {}, "weight_map": files}))

    words = Tokenizer(models.WordLevel({f"w{token}": token for token in range(config.vocab_size)}, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def _write_adapter(folder: Path, base: Path, config: Any) -> None:
    """Of rank 16, on peft's default layers."""
    settings = peft.LoraConfig(r=16, task_type="CAUSAL_LM")
    with torch.device("meta"):
        model = peft.get_peft_model(transformers.LlamaForCausalLM(config), settings)
    weights = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    settings.base_model_name_or_path = str(base)
    settings.save_pretrained(str(folder))
    drawn = {name: 0.01 * torch.randn(weight.shape) for name, weight in weights.items()}
    save_file(drawn, folder / "adapter_model.safetensors")


def _texts(role: str, count: int, tokens: int, rng: np.random.Generator) -> list[dict[str, str]]:
    texts = (" ".join(f"w{token}" for token in row) for row in rng.integers(3, 32_000, (count, tokens)))
    return [{"id": f"{role}-{number}", "text": text} for number, text in enumerate(texts)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.manual_seed(0)
    config, rng = transformers.LlamaConfig(dtype="bfloat16"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        base, adapter = Path(name, "base"), Path(name, "adapter")
        _write_base(base, config)
        _write_adapter(adapter, base, config)
        options = {
            "claims": _texts("claim", CLAIMS, QUERY_TOKENS, rng),
            "controls": _texts("control", CONTROLS, QUERY_TOKENS, rng),
            "corpus": _texts("reference", REFERENCE_ROWS, REFERENCE_TOKENS, rng),
            "model": adapter,
            "base": base,
            "shadows": 0,
            "alpha": 1 / (1 + CONTROLS),
            "out": Path(name, "audit"),
        }
        measured_audit(options, config, (CLAIMS + CONTROLS) * QUERY_TOKENS + REFERENCE_ROWS * REFERENCE_TOKENS)


if __name__ == "__main__":
    main()
