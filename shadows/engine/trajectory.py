"""What a diffusion LM's insides show at one mask ratio (Kasivelrajan; where the paper is vague, as its code has it)."""

import torch
from torch.nn.functional import cosine_similarity


def consistency(top: torch.Tensor) -> torch.Tensor:
    """Of (masks, positions) top predictions, the share that equal their position's mode."""
    return (top == top.mode(dim=0).values).double().mean()


def layer_norms(hidden: torch.Tensor) -> torch.Tensor:
    """(masks, layers, positions, units) to (layers,)."""
    return hidden.norm(dim=-1).double().mean(dim=(0, 2))


def hidden_cosine(hidden: torch.Tensor, unmasked: torch.Tensor) -> torch.Tensor:
    """`unmasked` is (layers, positions, units)."""
    return cosine_similarity(hidden.mean(dim=(0, 2)).double(), unmasked.mean(dim=1).double(), dim=-1).mean()


def attention_measures(attention: torch.Tensor) -> dict[str, torch.Tensor]:
    """Of (masks, layers, heads, queries, keys). A model of one layer has no pair of them, and gets 0 there."""
    entropy = torch.special.entr(attention).sum(dim=-1).double().mean(dim=-1)
    maps = attention.mean(dim=2).double()
    flat = maps.flatten(2) - maps.flatten(2).mean(dim=-1, keepdim=True)
    return {
        "entropy": entropy.mean(),
        "cross_layer": cosine_similarity(flat[:, :-1], flat[:, 1:], dim=-1).mean().nan_to_num(),
        "barycentre": maps.mean(dim=(0, 1, 2)) @ torch.arange(maps.shape[-1]).to(maps),
        "perturbation": entropy.var(dim=0).mean(),
    }
