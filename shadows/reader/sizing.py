"""How the reader sets itself up. Only shapes count, so a model on the meta device will do."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import psutil
import torch
from transformers.pytorch_utils import Conv1D

from fourworld._shadows.models.loading import Model, skeleton
from fourworld._shadows.models.source import ModelSource
from fourworld._shadows.observations import LEAST_REFERENCE_TOKENS
from fourworld._shadows.reader.changes import linear_layers
from fourworld._shadows.reader.gradients import BATCH_TOKENS

MOST_WIDTH = 12_288  # of the inputs and outputs of all the layers that are read, unless one alone is wider
MOST_ADAPTED_WIDTH = 49_152  # of their outputs. An adapter has few weights, so more layers are read
WEIGHTS_PER_TOKEN = 3  # a solve for few weights needs little reference text
MOST_TOKENS = 128_000
WRITTEN_SHARE = 1 / 4  # of those tokens, where the model has to write them
MEMORY_SHARE = 1 / 8  # of the machine's, for the reference's gradients in the embeddings and the head
WHITENING_TOKENS = 16_000

Shapes = Mapping[str, tuple[int, int]]  # by layer: its outputs and its inputs


def shapes_of(model: Model) -> dict[str, tuple[int, int]]:
    shapes = {}
    for name, layer in linear_layers(model).items():
        rows, columns = layer.weight.shape
        shapes[name] = (columns, rows) if isinstance(layer, Conv1D) else (rows, columns)
    return shapes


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
    """Of the reading of a full fine-tune. An adapter's reads more layers, and so takes more time and memory."""

    parameters: int
    weights_read: int  # in linear layers
    layer_bytes: int  # of one token's gradients in those,
    table_bytes: int  # and in the embeddings and the head
    operations_per_query_token: int
    operations_per_reference_token: int

    @classmethod
    def of(cls, model: Model) -> "Size":
        shapes = shapes_of(model)
        read = [shapes[name] for name in chosen_layers(shapes)]
        head, embeddings = model.get_output_embeddings(), model.get_input_embeddings().weight
        head_weights = 0 if head is None else head.weight.numel()
        weights_read, width = sum(outputs * inputs for outputs, inputs in read), sum(map(sum, read))
        forward_and_back = 4 * (head_weights + sum(outputs * inputs for outputs, inputs in shapes.values()))
        whitening = sum(outputs**2 + inputs**2 for outputs, inputs in read)
        of_query = forward_and_back + whitening + 2 * weights_read
        return cls(
            parameters=model.num_parameters(),
            weights_read=weights_read,
            layer_bytes=torch.float32.itemsize * width,
            table_bytes=torch.float32.itemsize * 2 * embeddings.shape[1],
            operations_per_query_token=of_query,
            operations_per_reference_token=of_query + 2 * weights_read + 2 * BATCH_TOKENS * width,
        )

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

    def operations(self, reference_tokens: int, query_tokens: int) -> int:
        """Floating-point operations to read one model."""
        of_reference = (reference_tokens or self.written_tokens) * self.operations_per_reference_token
        return of_reference + query_tokens * self.operations_per_query_token

    def memory_bytes(self, reference_tokens: int) -> int:
        """The reference's gradients, a copy of the base, and the anchor."""
        of_models = 2 * torch.float32.itemsize * self.parameters
        tokens = reference_tokens or self.written_tokens
        return of_models + tokens * self.table_bytes + min(tokens, WHITENING_TOKENS) * self.layer_bytes


def size_of(base: ModelSource) -> Size:
    return Size.of(skeleton(base))


def is_built_as(model: ModelSource, base: ModelSource) -> bool:
    """Whether the one's weights can be read against the other's. Their vocabularies may differ in size."""
    ours, theirs = skeleton(model), skeleton(base)
    return type(ours) is type(theirs) and shapes_of(ours) == shapes_of(theirs)
