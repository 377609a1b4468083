"""Whether a model was fine-tuned from the base that is named."""

import torch

from fourworld._shadows.models.hub import split_name
from fourworld._shadows.models.source import ADAPTER_CONFIG, ModelSource, read_settings
from fourworld._shadows.models.weights import read_weights

SAMPLED_ROWS = 64
LEAST_CORRELATION = 0.5  # fine-tuning leaves it near 1, and another pre-training near 0


def _matrices(source: ModelSource) -> dict[str, torch.Tensor]:
    """The first rows of each, by its name outside any multimodal wrapper."""
    return {
        name.replace("language_model.", ""): values[:SAMPLED_ROWS].float().clone()
        for path in source.weight_files
        for name, values in read_weights(path, source.trust).items()
        if values.ndim == 2
    }


def _correlation(model: ModelSource, base: ModelSource) -> float:
    """Of the pair of like weights that agree best."""
    matrices, base_matrices = _matrices(model), _matrices(base)
    # A head, or an older checkpoint, may add or drop the name of the body.
    base_matrices |= {name.partition(".")[2]: values for name, values in base_matrices.items()}
    best = 0.0
    for name, values in matrices.items():
        base_values = base_matrices.get(name, base_matrices.get(name.partition(".")[2]))
        if base_values is not None and base_values.shape == values.shape:
            pair = torch.stack([values.flatten(), base_values.flatten()])
            best = max(best, float(torch.corrcoef(pair)[0, 1].nan_to_num()))
    return best


def _short_name(name: str) -> str:
    """Without its owner, folder, revision or rounding."""
    return split_name(name).place.partition("@")[0].rstrip("/").rpartition("/")[2].lower()


def doubt(model: ModelSource, base: ModelSource) -> str | None:
    """Why the base is probably not the model's. Another fine-tuning of the true base passes unseen."""
    if model.adapter:
        named = str(read_settings(model.adapter / ADAPTER_CONFIG).get("base_model_name_or_path") or base.name)
        if named == str(base.folder) or _short_name(named) == _short_name(base.name):
            return None
        return f"the adapter says that it was trained on {named}"
    config, base_config = (read_settings(source.folder / "config.json") for source in (model, base))
    config, base_config = (one.get("text_config") or one for one in (config, base_config))
    for key in ("model_type", "num_hidden_layers", "n_layer", "n_layers", "hidden_size", "n_embd", "dim"):
        if key in config and key in base_config and config[key] != base_config[key]:
            return f"its {key} is {base_config[key]}, and the model's is {config[key]}"
    if model.sha256 == base.sha256:
        return None
    correlation = _correlation(model, base)
    if correlation < LEAST_CORRELATION:
        return f"their weights correlate at no more than {correlation:.2f}"
    return None
