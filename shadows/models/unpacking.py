"""GGUF files and bitsandbytes' weights, unpacked once into an ordinary folder so that they are read as any other."""

import shutil
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import cached_assets_path
from transformers.pytorch_utils import Conv1D

from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256
from fourworld._shadows.design import digest
from fourworld._shadows.models.architectures import auto_class
from fourworld._shadows.models.hub import first_line
from fourworld._shadows.models.loading import UNLOADABLE, load_config, quietly
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.models.tokenizer import has_tokenizer

# Any other is unpacked into float16, which is far finer than its own steps.
_GGUF_FLOATS = {"F32": torch.float32, "BF16": torch.bfloat16}
_SIZES = ("num_hidden_layers", "hidden_size", "num_attention_heads")


def _cached(name: str, package: str, key: list[Any], write: Callable[[Path], None]) -> Path:
    if not find_spec(package):
        raise InputError(f"{name}: is quantised with {package}. Install fourworld with its extra, [quantised].")
    shelf = cached_assets_path("fourworld", "unpacked")
    folder = shelf / digest(key, version(package), version("transformers"), Path(__file__).read_text("utf-8"))
    if folder.exists():
        return folder
    with tempfile.TemporaryDirectory(dir=shelf) as scratch, quietly():
        unfinished = Path(scratch) / "model"
        try:
            write(unfinished)
        except UNLOADABLE as error:
            raise InputError(
                f"{name}: transformers cannot unpack it into {shelf} ({first_line(error)}). Check the file and the "
                "free disk space, or give the model as it was before quantisation."
            ) from error
        if not folder.exists():  # another run may have been quicker
            unfinished.rename(folder)
    return folder


def _loaded(folder: Path, config: Any, **options: Any) -> Any:
    kind = auto_class(config, with_wrapper=True)
    model, info = kind.from_pretrained(folder, use_kernels=False, output_loading_info=True, **options)
    if info["missing_keys"]:
        raise ValueError(f"it lacks {min(info['missing_keys'])}")
    return model


def _rounding_settings(rounding: str) -> dict[str, Any]:
    if rounding == "int8":
        return {"load_in_8bit": True}
    kind, _, double = rounding.partition("-")
    return {"load_in_4bit": True, "bnb_4bit_quant_type": kind, "bnb_4bit_use_double_quant": bool(double)}


def from_bitsandbytes(source: ModelSource, rounding: str) -> Path:
    """The weights that it computes with. With `rounding` they are quantised first, as QLoRA does on loading."""

    def write(folder: Path) -> None:
        options = {}
        if rounding:
            options["quantization_config"] = transformers.BitsAndBytesConfig(**_rounding_settings(rounding))
        config = load_config(source.folder, source.trust.code)
        model = _loaded(source.folder, config, device_map="cpu", trust_remote_code=source.trust.code, **options)
        transposed = [name for name, layer in model.named_modules() if getattr(layer, "source_cls", None) is Conv1D]
        model = model.dequantize()
        for layer in map(model.get_submodule, transposed):  # it has become a Linear
            layer.weight.data = layer.weight.data.T.contiguous()
        model.save_pretrained(folder)
        for file in source.settings_files:
            if not (folder / file.name).exists() and not file.name.endswith(".index.json"):
                shutil.copyfile(file, folder / file.name)

    key = [source.sha256, rounding, *map(file_sha256, source.settings_files)]
    return _cached(source.name, "bitsandbytes", key, write)


def _gguf_tokenizer(file: Path, base: ModelSource | None) -> Any:
    """The base's where the tokens are the same, since a GGUF file keeps only part of a tokenizer's rules."""
    own = transformers.AutoTokenizer.from_pretrained(file.parent, gguf_file=file.name, trust_remote_code=False)
    if base is None or not has_tokenizer(base.folder):
        return own
    of_base = transformers.AutoTokenizer.from_pretrained(base.folder, trust_remote_code=base.trust.code)
    # llama.cpp names the rows of the embeddings that stand for no token.
    if of_base.get_vocab() != {token: row for token, row in own.get_vocab().items() if token != f"[PAD{row}]"}:
        return own
    of_base.chat_template, of_base.eos_token = own.chat_template, own.eos_token
    return of_base


def _config_of_base(own: Any, base: ModelSource | None) -> Any | None:
    """If the base has the same sizes."""
    config = load_config(base.folder, base.trust.code).get_text_config() if base else None
    if config is None or any(getattr(config, key, None) != getattr(own, key, None) for key in _SIZES):
        return None
    config.update({"vocab_size": own.vocab_size, "tie_word_embeddings": own.tie_word_embeddings})
    return config


def from_gguf(name: str, file: Path, base: ModelSource | None) -> Path:
    """With the base's configuration, since transformers reads only part of the file's."""

    def write(folder: Path) -> None:
        from gguf import GGUFReader

        tensors, options = GGUFReader(file).tensors, {"gguf_file": file.name, "trust_remote_code": False}
        own_config = transformers.AutoConfig.from_pretrained(file.parent, **options)
        base_config = _config_of_base(own_config, base)
        if base_config is None and any("rope" in tensor.name for tensor in tensors):
            raise InputError(f"{name}: scales its positions in a way that transformers does not read. Give its --base.")
        largest = max(tensors, key=lambda tensor: tensor.n_elements)
        model = _loaded(
            file.parent,
            own_config,
            dtype=_GGUF_FLOATS.get(largest.tensor_type.name, torch.float16),
            quantization_config=transformers.GgufConfig(dequantize=True),
            **options,
        )
        if model.num_parameters() < sum(tensor.n_elements for tensor in tensors if "rope" not in tensor.name):
            raise ValueError("it leaves out some of the weights")
        model.save_pretrained(folder)
        if base_config:
            base_config.save_pretrained(folder)
        _gguf_tokenizer(file, base).save_pretrained(folder)

    return _cached(name, "gguf", list(map(file_sha256, [file, *(base.settings_files if base else [])])), write)
