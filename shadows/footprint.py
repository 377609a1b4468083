"""The memory and the operations that a transformer's jobs take. They are counted from its configuration alone."""

import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from transformers import AutoModelForCausalLM

from fourworld._shadows.engine.preparation import prepared
from fourworld._shadows.models.lazy import lazy_weights
from fourworld._shadows.models.loading import is_streamed, skeleton
from fourworld._shadows.models.source import ADAPTER_WEIGHTS, ModelSource
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.parts import tokens_of
from fourworld._shadows.reader.gradients import BATCH_TOKENS
from fourworld._shadows.reader.layers import is_experts, linear_layers, shape_of
from fourworld._shadows.reader.sizing import WHITENING_TOKENS, Shapes, Size
from fourworld._shadows.reader.writing import BATCH_ROWS
from fourworld._shadows.recipe import Recipe

FLOAT = torch.float32.itemsize
RUNTIME_BYTES = 1e9  # Python, torch and transformers
ACTIVATIONS_PER_OUTPUT = 4 / 3  # the backward pass keeps about each linear layer's output, and the activation's
HELD_COPIES = 4  # of a small model: as loaded, as asked, its base, and the anchor
STREAMED_COPIES = 2.5  # of the largest weight: the base's, the fine-tune's, and one as it was saved
TOKENS_PER_PASS = 64  # whose products take as long as turning a streamed model's weights into float32 once
LOADING_PASSES = 32  # through the weights, to check the model and its base and to compare them


@dataclass(frozen=True)
class Asking:
    """Of one model."""

    tokens: int
    longest: int
    reference_tokens: int | None = None  # none if its weights are not read, and 0 if it writes the reference
    crossed: bool = False

    @classmethod
    def of(cls, asked: QuerySet[Any]) -> Self:
        lengths = tokens_of(asked)
        if asked.weights is None:
            return cls(sum(lengths), max(lengths))
        reference = list(map(len, asked.weights.reference))
        return cls(sum(lengths), max(lengths + reference), sum(reference), asked.weights.crossed)


@dataclass(frozen=True)
class Footprint:
    base: ModelSource
    adapters: Shapes  # of LoRA's B matrices; none for a full fine-tune
    tables_change: bool

    @classmethod
    def of(cls, base: ModelSource, adapter: Path | None = None, recipe: Recipe | None = None) -> Self:
        """Of the fine-tune that this adapter holds, or else that this recipe would give."""
        if adapter:
            trained = lazy_weights([adapter / ADAPTER_WEIGHTS])
        elif recipe and recipe.lora:
            with torch.device("meta"):
                model = prepared(copy.deepcopy(skeleton(base)), AutoModelForCausalLM, recipe, base.name)
            trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        else:
            return cls(base, {}, tables_change=True)
        ups = {name: (len(up), up.shape[1]) for name, up in trained.items() if ".lora_B." in name and up.ndim == 2}
        tokens = len(skeleton(base).get_input_embeddings().weight)
        return cls(base, ups, tables_change=any(tokens in weight.shape for weight in trained.values()))

    @cached_property
    def _size(self) -> Size:
        return Size.of(skeleton(self.base), self.adapters)

    @property
    def parameters(self) -> int:
        return skeleton(self.base).num_parameters()

    @property
    def _table(self) -> torch.Tensor:
        return skeleton(self.base).get_input_embeddings().weight

    @cached_property
    def _experts(self) -> list[tuple[int, int]]:
        """The outputs and inputs of the fused experts that one token passes through."""
        model = skeleton(self.base)
        used = getattr(model.config.get_text_config(), "num_experts_per_tok", None) or 1
        fused = [weight for name, weight in model.named_parameters() if "experts" in name and weight.ndim == 3]
        return [(used * weight.shape[1], weight.shape[2]) for weight in fused]

    @cached_property
    def _layers(self) -> list[tuple[int, int]]:
        layers = linear_layers(skeleton(self.base)).values()
        return [*(shape_of(layer) for layer in layers if not is_experts(layer)), *self._experts]

    @cached_property
    def forward_operations(self) -> int:
        """Of one token. Attention itself adds little at the lengths that are read."""
        head = skeleton(self.base).get_output_embeddings()
        return 2 * (sum(outputs * inputs for outputs, inputs in self._layers) + (head.weight.numel() if head else 0))

    @property
    def _activation_bytes(self) -> float:
        """Of one token, in float32."""
        return FLOAT * ACTIVATIONS_PER_OUTPUT * sum(outputs for outputs, _ in self._layers)

    def _reference_tokens(self, asking: Asking) -> int:
        return asking.reference_tokens or Size.of(skeleton(self.base)).written_tokens

    def reading_operations(self, asking: Asking) -> float:
        """What reading the weights adds to asking for the outputs."""
        if asking.reference_tokens is None:
            return 0
        size, reference = self._size, self._reference_tokens(asking)
        squares = sum(side**2 for shape in size.layers for side in shape)
        of_query = 2 * self.forward_operations + squares + 2 * size.weights_read
        of_reference: float = of_query + 2 * size.weights_read + 2 * BATCH_TOKENS * sum(map(sum, size.layers))
        if not asking.reference_tokens:
            of_reference += self.forward_operations * (1 + is_streamed(self.base) * TOKENS_PER_PASS / BATCH_ROWS)

        moments = 2 * squares * min(reference, WHITENING_TOKENS)
        inverses = sum(4 / 3 * side**3 for shape in size.layers for side in shape)
        changes = sum(outputs * inputs * (outputs + inputs) for outputs, inputs in size.layers)
        if self.tables_change:
            changes += 2 * self._table.numel() * self._table.shape[1]
        solves = (2 if asking.crossed else 1) * (moments + inverses + changes)
        return solves + reference * of_reference + asking.tokens * of_query

    def audit_operations(self, asking: Asking) -> float:
        """For the outputs of the model and of its base, and the reading."""
        loading = LOADING_PASSES * TOKENS_PER_PASS * 2 * self.parameters
        return loading + 2 * asking.tokens * self.forward_operations + self.reading_operations(asking)

    def training_operations(self, tokens: float) -> float:
        """The backward pass costs one forward pass for the activations, and one for the weights that are trained."""
        return (2 if self.adapters else 3) * self.forward_operations * tokens

    def reading_bytes(self, asking: Asking) -> float:
        """What reading the weights takes beside the models' own."""
        if asking.reference_tokens is None:
            return 0
        size, reference = self._size, self._reference_tokens(asking)
        solves = 2 if asking.crossed else 1
        squares = [side**2 for shape in size.layers for side in shape]
        kept = solves * FLOAT * (sum(squares) + size.weights_read)

        whitening = min(reference / solves, WHITENING_TOKENS) * (size.layer_bytes + size.table_bytes)
        tables = reference / solves * size.table_bytes + solves * 2 * FLOAT * self._table.numel()
        of_reference = max(whitening, tables) if self.tables_change else whitening

        of_batch = max(BATCH_TOKENS, asking.longest) * self._activation_bytes
        return kept + of_reference + max(of_batch, 2 * FLOAT * max(squares, default=0))

    def asking_bytes(self, asking: Asking) -> float:
        """The peak of the process that asks the model."""
        if is_streamed(self.base):
            weights = STREAMED_COPIES * max(weight.numel() for weight in skeleton(self.base).parameters())
        else:
            weights = self.parameters * (2 if asking.reference_tokens is None else HELD_COPIES)
        return RUNTIME_BYTES + FLOAT * weights + self.reading_bytes(asking)

    def training_bytes(self, recipe: Recipe) -> float:
        """The weights twice, in float32, and a gradient and two moments for each that is trained."""
        trained = self.parameters
        if self.adapters:  # A is about as large as B
            trained = sum(2 * outputs * rank for outputs, rank in self.adapters.values())
            trained += 2 * self._table.numel() * self.tables_change
        tokens = (recipe.micro_batch or recipe.batch_size) * (recipe.max_tokens + recipe.offset)
        activations = tokens * (self._activation_bytes + FLOAT * len(self._table))
        rounded = 0
        if recipe.precision == "bfloat16":
            rounded, activations = torch.bfloat16.itemsize * self.parameters, activations / 2
        return RUNTIME_BYTES + FLOAT * (2 * self.parameters + 3 * trained) + rounded + activations
