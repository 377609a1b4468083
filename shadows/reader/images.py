"""Reading the weights of an image classifier that was tuned from a base: one reading for each image.

Each of a few layers gives the cosine between its change and the gradient of the image's margin, both whitened.
Gradients are taken at the fine-tune itself, since no statistics of batch norm fit a model half-way there.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from fourworld._families.chunks import chunks
from fourworld._families.errors import InputError
from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._shadows.engine.resident import Resident
from fourworld._shadows.observations import WEIGHT_FORMS, Arrays, QuerySet
from fourworld._shadows.reader.algebra import TINY, Whitener, whitened_change
from fourworld._shadows.reader.body import WHITENING_DAMPING
from fourworld._shadows.reader.gradients import Factors
from fourworld._shadows.reader.margins import inputs_and_slopes, margins
from fourworld._shadows.reader.observer import REMEDY, checked, last_made
from fourworld._shadows.reader.sizing import MOST_WIDTH, WHITENING_TOKENS, spread_in_depth
from fourworld._shadows.recipe import ImageRecipe

BATCH_PIXELS = 2**16

Example = Labelled[Image]


def _is_matrix(layer: nn.Module) -> bool:
    """Attention's last layer is a subclass of Linear that is never called, so it has no gradient of its own."""
    return type(layer) is nn.Linear or (isinstance(layer, nn.Conv2d) and layer.groups == 1)


def _changes(model: nn.Module, base: nn.Module) -> dict[str, torch.Tensor]:
    """(outputs, inputs), of layers in the third quarter of the depth, which tell images apart best. The head is new."""
    *names, _ = (name for name, layer in model.named_modules() if _is_matrix(layer))
    changes = {}
    for name in names[len(names) // 2 : 3 * len(names) // 4 + 1]:
        change = model.get_parameter(f"{name}.weight") - base.get_parameter(f"{name}.weight")
        if change.any():
            changes[name] = change.flatten(1)
    chosen = spread_in_depth({name: sum(change.shape) for name, change in changes.items()}, MOST_WIDTH)
    return {name: changes[name] for name in chosen}


def _by_position(layer: nn.Module, inputs: torch.Tensor, slopes: torch.Tensor) -> Factors:
    """Each is (images, positions, width). A convolution is a matrix that is applied to each patch."""
    if isinstance(layer, nn.Conv2d):
        patches = nn.functional.unfold(inputs, layer.kernel_size, layer.dilation, layer.padding, layer.stride)  # type: ignore[arg-type]
        return Factors(patches.mT, slopes.flatten(2).mT)
    return Factors(*(values.reshape(len(values), -1, values.shape[-1]) for values in (inputs, slopes)))


def _gradients(model: nn.Module, names: Sequence[str], images: torch.Tensor, labels: list[int]) -> dict[str, Factors]:
    inputs, slopes = inputs_and_slopes(model, names, lambda: margins(model(images), labels).sum())
    return {name: _by_position(model.get_submodule(name), inputs[name], slopes[name]) for name in slopes}


class _Layer:
    def __init__(self, change: torch.Tensor, reference: Sequence[Factors]) -> None:
        self._of_inputs = Whitener(torch.cat([batch.inputs for batch in reference]), WHITENING_DAMPING)
        self._of_slopes = Whitener(torch.cat([batch.slopes for batch in reference]), WHITENING_DAMPING)
        self._change = whitened_change(change, self._of_inputs, self._of_slopes)

    def read(self, batch: Factors) -> torch.Tensor:
        """(images,)."""
        images_and_positions = batch.inputs.shape[:2]
        inputs = self._of_inputs(batch.inputs.flatten(0, 1)).unflatten(0, images_and_positions)
        slopes = self._of_slopes(batch.slopes.flatten(0, 1)).unflatten(0, images_and_positions)
        squared_norms = ((inputs @ inputs.mT) * (slopes @ slopes.mT)).sum(dim=(1, 2))
        return ((inputs @ self._change.T) * slopes).sum(dim=(1, 2)) / squared_norms.clamp_min(TINY).sqrt()


def _sample(batch: Factors, images: int) -> Factors:
    """Its share of the positions by which a layer is whitened, where the reference has so many images."""
    step = math.ceil(images * batch.inputs.shape[1] / WHITENING_TOKENS)
    return Factors(batch.inputs.flatten(0, 1)[::step].clone(), batch.slopes.flatten(0, 1)[::step].clone())


def _batches(
    model: nn.Module, names: Sequence[str], examples: Sequence[Example], recipe: ImageRecipe
) -> Iterator[dict[str, Factors]]:
    device = next(model.parameters()).device
    for batch in chunks(examples, max(1, 3 * BATCH_PIXELS // examples[0].content.pixels.size)):
        images = Resident([example.content for example in batch], recipe, device)
        labels = [example.label for example in batch]
        yield _gradients(model, names, images.batch(torch.arange(len(batch), device=device)), labels)


@torch.no_grad()
def read_images(
    model: nn.Module, model_key: str, name: str, base: nn.Module, asked: QuerySet[Example], recipe: ImageRecipe
) -> Arrays:
    """The arrays that an observation gains."""
    assert asked.weights
    reference = asked.weights.images
    changes = _changes(model, base)
    if not changes:
        raise InputError(f"{name}: differs from its base in none of the layers that can be read. {REMEDY}")
    model.requires_grad_(False)  # so that the pass back stops at the first layer that is read

    def whiten() -> dict[str, _Layer]:
        samples: dict[str, list[Factors]] = {layer: [] for layer in changes}
        for batch in _batches(model, list(changes), reference, recipe):
            for layer, factors in batch.items():
                samples[layer].append(_sample(factors, len(reference)))
        return {layer: _Layer(changes[layer], samples[layer]) for layer in changes}

    layers = last_made("reader", (model_key, reference), whiten)
    of_batches = [
        torch.stack([layers[layer].read(factors) for layer, factors in batch.items()]).sum(dim=0)
        for batch in _batches(model, list(layers), asked.queries, recipe)
    ]
    reading = checked(torch.cat(of_batches), name)
    return {"reading": reading.cpu().numpy(), "form": np.array([WEIGHT_FORMS.index("float32")])}
