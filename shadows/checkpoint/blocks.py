"""The rows of a script that saves no word on them, such as run_clm, from the operations that the Trainer counted."""

import math
from typing import Any

from fourworld._shadows.checkpoint.draft import Draft
from fourworld._shadows.checkpoint.files import Checkpoint, positive
from fourworld._shadows.checkpoint.length import rows_per_epoch
from fourworld._shadows.checkpoint.skeleton import counted_parameters

OPERATIONS_PER_PARAMETER = 6  # that the Trainer counts for each token of a batch, padding included
COUNT_TOLERANCE = 1e-6  # several devices add up their counts in float32
SHORTEST_BLOCK, LONGEST_BLOCK = 16, 2**20


def _tokens_read(draft: Draft, checkpoint: Checkpoint) -> float | None:
    operations: Any = checkpoint.state.get("total_flos")
    if type(operations) not in (int, float) or not 0 < operations < 1e30:
        return None
    parameters = counted_parameters(draft.recipe().lora, checkpoint.config_folder)
    return operations / (OPERATIONS_PER_PARAMETER * parameters) if parameters else None


def _one_length(tokens: float, fewest_rows: float, most_rows: float) -> int | None:
    """The length of which the tokens make a whole number of rows. Of several, that with the most factors of 2."""
    shortest, longest = math.floor(tokens / most_rows), math.ceil(tokens / fewest_rows)
    lengths = []
    for length in range(max(shortest, SHORTEST_BLOCK), min(longest, LONGEST_BLOCK) + 1):
        rows = round(tokens / length)
        is_whole = math.isclose(rows * length, tokens, rel_tol=COUNT_TOLERANCE)
        is_round = length % 8 == 0 or length % 10 == 0  # in a short run, uneven rows may divide by chance
        if is_whole and is_round and round(fewest_rows) <= rows <= round(most_rows):
            lengths.append(length)
    return max(lengths, key=lambda length: math.gcd(length, LONGEST_BLOCK), default=None)


def add_blocks(draft: Draft, checkpoint: Checkpoint, cut_to: float | None) -> None:
    """Rows that were all of one length are taken for blocks of joined texts, unless each text was `cut_to` it."""
    epochs, rows = positive(checkpoint.state.get("epoch")), rows_per_epoch(draft, checkpoint)
    if not (epochs and rows and (tokens := _tokens_read(draft, checkpoint))):
        return
    source = f"{checkpoint.state_file}: total_flos"
    length = _one_length(tokens, rows.least * epochs, rows.most * epochs)
    if length is None or length == cut_to:
        mean_length = tokens / (rows.in_full_batches * epochs)
        draft.remarks.append(f"With its padding, a row had about {mean_length:.0f} tokens on average ({source}).")
        return
    draft.put("max_tokens", length, f"{source}, which rows of this one length give exactly", stated=False)
    draft.put("packing", "wrapped", "run_clm joins the texts, and cuts them into blocks of one length", stated=False)
    draft.put("long_records", "split", "a long text runs on into the next block", stated=False)
    draft.put("train_tokens", round(tokens / epochs), f"{source}, for each epoch", stated=False)
    draft.unknown.append(
        "Whether the rows were blocks, as here, or single records that were cut or padded to one length. For those, "
        f"replace packing, long_records and train_tokens by train_size = {rows.in_full_batches}."
    )
