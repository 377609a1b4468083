"""Finding a LoRA adapter that was merged into a model: each layer's change is then BA, plus rounding."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn.utils.rnn import pad_sequence

from fourworld._shadows.models.loading import Model
from fourworld._shadows.reader.algebra import TINY
from fourworld._shadows.reader.changes import Adapter, FineTune
from fourworld._shadows.reader.layers import is_experts, linear_layers, matrix_of, shape_of
from fourworld._shadows.reader.sizing import chosen_adapters

SAMPLED_LAYERS = 12
CORNER = slice(1024), slice(2048)  # a corner of BA has its rank too, and costs the same at any size of model
LEAST_STEEPNESS = 4  # singular values that fall as i⁻ᵖ have p. In a full fine-tune, and in rounding, it is about 1
MOST_ROUNDING = torch.finfo(torch.bfloat16).eps / 2  # as a share of a weight
SPARE_DIRECTIONS = 8  # with which a randomised SVD finds the others better (Halko et al. 2011)


def _scales(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Of its rows, and then of its columns. Rounding grows with a weight, and dividing by them evens it out."""
    rows = weight.square().mean(dim=1, keepdim=True).clamp_min(TINY).sqrt()
    return rows, (weight / rows).square().mean(dim=0).clamp_min(TINY).sqrt()


def _spectrum(change: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The singular values of the change's corner. Their norm is its size as a share of the weights'."""
    rows, columns = _scales(weight[CORNER])
    corner = (change[CORNER] / rows / columns).nan_to_num(0, 0, 0)  # the reader refuses such weights, and says why
    return torch.linalg.svdvals(corner.cpu()) / corner.numel() ** 0.5


def spectra_of(tuned: FineTune, base: Model) -> list[torch.Tensor]:
    """Of some of the layers that changed, spread in depth."""
    layers = linear_layers(base)
    changed = [name for name, layer in layers.items() if tuned.changed(name) and not is_experts(layer)]
    places = torch.linspace(0, len(changed) - 1, min(len(changed), SAMPLED_LAYERS)).round().long()
    sampled = [changed[place] for place in places]
    return [_spectrum(tuned.change(base, name), matrix_of(layers[name])) for name in sampled]


def _steepness(values: torch.Tensor) -> torch.Tensor:
    """From each value in the first half to the next. The last values of any matrix fall steeply."""
    ranks = torch.arange(1, len(values) // 2 + 1)
    return (values[ranks - 1] / values[ranks]).log() / (1 + 1 / ranks).log()


def lora_rank(spectra: Sequence[torch.Tensor]) -> int | None:
    """Where the layers' singular values break off, if nothing but rounding comes after."""
    if not spectra:
        return None
    of_layers = pad_sequence(list(map(_steepness, spectra)), padding_value=torch.nan)  # (ranks, layers)
    steepness = of_layers.nanmedian(dim=1).values.nan_to_num()
    if not (steepness >= LEAST_STEEPNESS).any():
        return None
    rank = int(steepness.argmax()) + 1
    return rank if all(values[rank:].norm() <= MOST_ROUNDING for values in spectra) else None


def _adapter(change: torch.Tensor, weight: torch.Tensor, rank: int) -> Adapter:
    """Of A, the change shows only the space that its rows span.

    The reader takes it that Adam scaled B's columns by the size of their inputs. Along the singular vectors those
    sizes differ widely, and along A's random rows they do not. So the rows are drawn at random within that space.
    """
    rows, columns = _scales(weight)
    evened = (change / rows / columns).nan_to_num(0, 0, 0).cpu()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, _, directions = torch.svd_lowrank(evened, q=min(rank + SPARE_DIRECTIONS, *evened.shape))
        space = directions[:, :rank] * columns.cpu()[:, None]  # (inputs, rank)
        mixed = space @ torch.randn(space.shape[1], space.shape[1])
    down = torch.linalg.qr(mixed).Q.T.to(change.device)
    return Adapter(down, change @ down.T)


def with_merged_lora(tuned: FineTune, base: Model, candidates: Sequence[str]) -> FineTune:
    """With an adapter for each layer that will be read, if the change is a LoRA's. Adapted experts are read whole."""
    layers = {name: base.get_submodule(name) for name in candidates if tuned.changed(name)}
    rank = None if any(map(is_experts, layers.values())) else lora_rank(spectra_of(tuned, base))
    if rank is None:
        return tuned
    chosen = chosen_adapters({name: shape_of(layer) for name, layer in layers.items()})
    adapters = {name: _adapter(tuned.change(base, name), matrix_of(layers[name]), rank) for name in chosen}
    return replace(tuned, adapters=adapters)
