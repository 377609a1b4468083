"""Reference text that a model writes itself, where the auditor has no corpus."""

import math

import torch
from transformers import GenerationConfig

from fourworld._families.rows import Row
from fourworld._shadows.models.loading import Model

ROW_TOKENS, BATCH_ROWS = 64, 64
SEED = 0


@torch.no_grad()
def written_by(model: Model, tokens: int, vocabulary: int) -> tuple[Row, ...]:
    """Samples at temperature 1 from the first `vocabulary` tokens. It replaces the model's settings for generation."""
    config = model.config.get_text_config()
    length = min(ROW_TOKENS, getattr(config, "max_position_embeddings", None) or ROW_TOKENS)
    opening = getattr(config, "bos_token_id", None) or 0
    if opening >= vocabulary:
        opening = 0
    generator = torch.Generator(model.device).manual_seed(SEED)

    def draw(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Leaves the search one token. It takes a random number for a row, where sampling takes one for each token."""
        totals = logits[:, :vocabulary].softmax(dim=1).cumsum(dim=1)
        uniform = torch.rand(len(logits), 1, generator=generator, device=logits.device)
        drawn = torch.searchsorted(totals, uniform * totals[:, -1:])
        return torch.zeros_like(logits).scatter_(1, drawn, 1)

    rows = []
    start = getattr(config, "decoder_start_token_id", None)
    # No penalties, and no early end.
    model.generation_config = GenerationConfig(max_length=length, use_cache=True, decoder_start_token_id=start)
    for batch in torch.full((math.ceil(tokens / length), 1), opening, device=model.device).split(BATCH_ROWS):
        texts = model.generate(batch, attention_mask=torch.ones_like(batch), logits_processor=[draw])
        rows += [Row.of(tuple(text)) for text in texts.tolist()]
    return tuple(rows)
