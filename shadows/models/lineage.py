"""Whether a model was fine-tuned from the base that is named."""

import torch

from shadows.models.source import ADAPTER_CONFIG, ModelSource, read_settings
from shadows.models.weights import read_weights

SAMPLED_ROWS = 64
LEAST_CORRELATION = 0.5  # fine-tuning leaves it near 1, and another pre-training near 0


def _matrices(source: ModelSource) -> dict[str, torch.Tensor]:
    """The first rows of each."""
    return {
        name: values[:SAMPLED_ROWS].float().clone()
        for path in source.weight_files
        for name, values in read_weights(path, source.trust).items()
        if values.ndim == 2
    }


def _correlation(model: ModelSource, base: ModelSource) -> float:
    """Of the pair of like weights that agree best."""
    ours, theirs, best = _matrices(model), _matrices(base), 0.0
    # A head, or an older checkpoint, may add or drop the name of the body.
    theirs |= {name.partition(".")[2]: values for name, values in theirs.items()}
    for name, values in ours.items():
        other = theirs.get(name, theirs.get(name.partition(".")[2]))
        if other is not None and other.shape == values.shape:
            best = max(best, float(torch.corrcoef(torch.stack([values.flatten(), other.flatten()]))[0, 1].nan_to_num()))
    return best


def doubt(model: ModelSource, base: ModelSource) -> str | None:
    """Why the base is probably not the model's. Another fine-tuning of the true base passes unseen."""
    if model.adapter:
        named = str(read_settings(model.adapter / ADAPTER_CONFIG).get("base_model_name_or_path") or base.name)
        ends = {name.partition("@")[0].rstrip("/").rpartition("/")[2].lower() for name in (named, base.name)}
        return (
            f"the adapter says that it was trained on {named}" if len(ends) > 1 and named != str(base.folder) else None
        )
    ours, theirs = (read_settings(source.folder / "config.json") for source in (model, base))
    for key in ("model_type", "num_hidden_layers", "n_layer", "n_layers", "hidden_size", "n_embd", "dim"):
        if key in ours and key in theirs and ours[key] != theirs[key]:
            return f"its {key} is {theirs[key]}, and the model's is {ours[key]}"
    if model.sha256 != base.sha256 and (found := _correlation(model, base)) < LEAST_CORRELATION:
        return f"their weights correlate at no more than {found:.2f}"
    return None
