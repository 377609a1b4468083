"""What training changes in a model."""

import torch

from shadows.observations import Arrays


def trained_weights(model: torch.nn.Module) -> Arrays:
    """With the buffers that a model saves, such as batch norm's running means. On a CPU they share its memory."""
    saved = model.state_dict()
    tensors = {name: own for name, own in model.named_buffers() if name in saved}
    tensors |= {name: own for name, own in model.named_parameters() if own.requires_grad}
    return {name: own.detach().cpu().numpy() for name, own in tensors.items()}


def restore(model: torch.nn.Module, weights: Arrays) -> None:
    model.load_state_dict({name: torch.tensor(values) for name, values in weights.items()}, strict=False)
