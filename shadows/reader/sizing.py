"""How the reader sets itself up. Only shapes count, so a model on the meta device will do."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import psutil
import torch

from fourworld._shadows.models.architectures import language_part
from fourworld._shadows.models.loading import Model, skeleton
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.observations import LEAST_REFERENCE_TOKENS
from fourworld._shadows.reader.layers import linear_layers, shape_of

MOST_WIDTH = 12_288  # of the inputs and outputs of all the layers that are read, unless one alone is wider
MOST_ADAPTED_WIDTH = 49_152  # of their outputs. An adapter has few weights, so more layers are read
WEIGHTS_PER_TOKEN = 3  # a solve for few weights needs little reference text
MOST_TOKENS = 128_000
WRITTEN_SHARE = 1 / 4  # of those tokens, where the model has to write them
MEMORY_SHARE = 1 / 8  # of the machine's, for the reference's gradients in the embeddings and the head
WHITENING_TOKENS = 16_000

Shapes = Mapping[str, tuple[int, int]]  # by layer: its outputs and its inputs


def shapes_of(model: Model) -> dict[str, tuple[int, int]]:
    return {name: shape_of(layer) for name, layer in linear_layers(model).items()}


def spread_in_depth(widths: Mapping[str, int], most: int) -> list[str]:
    """As many as fit, and at least one."""
    names = list(widths)
    for count in range(len(names), 0, -1):
        middles = (np.arange(count) + 0.5) * len(names) / count
        chosen = [names[int(middle)] for middle in middles]
        if count == 1 or sum(widths[name] for name in chosen) <= most:
            return chosen
    return []


def chosen_layers(shapes: Shapes) -> list[str]:
    """Of those with the widest input, which tells contexts apart best."""
    widest = max((inputs for _, inputs in shapes.values()), default=0)
    return spread_in_depth({name: sum(shape) for name, shape in shapes.items() if shape[1] == widest}, MOST_WIDTH)


def chosen_adapters(shapes: Shapes) -> list[str]:
    return spread_in_depth({name: outputs for name, (outputs, _) in shapes.items()}, MOST_ADAPTED_WIDTH)


@dataclass(frozen=True)
class Size:
    """Of a reading."""

    layers: list[tuple[int, int]]  # the outputs and inputs of those that are read
    width: int  # of the embeddings

    @classmethod
    def of(cls, model: Model, adapters: Shapes | None = None) -> "Size":
        """Of a full fine-tune, or else of these B matrices."""
        shapes = adapters or shapes_of(model)
        chosen = chosen_adapters(shapes) if adapters else chosen_layers(shapes)
        return cls([shapes[name] for name in chosen], model.get_input_embeddings().weight.shape[1])

    @property
    def weights_read(self) -> int:
        return sum(outputs * inputs for outputs, inputs in self.layers)

    @property
    def layer_bytes(self) -> int:
        """Of one token's gradients in the layers."""
        return torch.float32.itemsize * sum(map(sum, self.layers))

    @property
    def table_bytes(self) -> int:
        """And in the embeddings and the head."""
        return torch.float32.itemsize * 2 * self.width

    @property
    def useful_tokens(self) -> int:
        return min(MOST_TOKENS, max(LEAST_REFERENCE_TOKENS, self.weights_read // WEIGHTS_PER_TOKEN))

    @property
    def written_tokens(self) -> int:
        """What a model writes where no reference is given. It is the same on every machine."""
        return int(WRITTEN_SHARE * self.useful_tokens)

    @property
    def reference_tokens(self) -> int:
        """How many to set aside from a corpus, for a model that has no shadows."""
        fitting = int(MEMORY_SHARE * psutil.virtual_memory().total / self.table_bytes)
        return min(self.useful_tokens, fitting)


def size_of(base: ModelSource) -> Size:
    return Size.of(skeleton(base))


def is_built_as(model: ModelSource, base: ModelSource) -> bool:
    """Whether the one's weights can be read against the other's. Their vocabularies may differ in size."""
    ours, theirs = skeleton(model), skeleton(base)
    if type(ours) is not type(theirs) and model.task == "causal_lm":  # only one of them may have a wrapper
        ours, theirs = (one.get_submodule(language_part(one).rstrip(".")) for one in (ours, theirs))
    return type(ours) is type(theirs) and shapes_of(ours) == shapes_of(theirs)
