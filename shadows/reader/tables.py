"""Reading the embeddings or the head, where each token has a row and so a solve of its own.

A rare token's row holds the gradients of only a few positions, which makes it the plainest trace that training leaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.functional import normalize

from fourworld._shadows.reader.algebra import Whitener, conjugate_gradients
from fourworld._shadows.reader.gradients import Lookups

WHITENING_DAMPING = 0.1
STEPS = 8
ROWS_AT_ONCE = 2048  # of a table, whose copies would take gigabytes
PRIOR_COUNT = 3  # added to a token's count in the reference, where the count sets its weight


@dataclass(frozen=True)
class TableSettings:
    damping: float  # of a row's solve, as a share of the mean eigenvalue
    decline: float  # the power of a token's count by which its weight falls


EMBEDDINGS = TableSettings(damping=2.0, decline=0.25)
HEAD = TableSettings(damping=0.5, decline=0.125)


class Table:
    def __init__(self, first: Sequence[Lookups], settings: TableSettings) -> None:
        """The reference's first batches set the whitening."""
        self._settings = settings
        vectors = torch.cat([batch.vectors[batch.strengths > 0] for batch in first])
        self._whitener = Whitener(normalize(vectors), WHITENING_DAMPING)

    def whitened(self, batch: Lookups) -> Lookups:
        return Lookups(batch.tokens, normalize(self._whitener(batch.vectors)), batch.strengths)

    def solve(self, reference: Sequence[Lookups], change: torch.Tensor) -> torch.Tensor:
        """(tokens, width): for each token, the direction of x in (F + λI) x = u, scaled by the token's weight.

        u is its row's whitened change, and F sums v vᵀ over its vectors in the reference, which have length 1.
        """
        tokens = [batch.tokens[batch.strengths > 0] for batch in reference]
        seen, places, counts = torch.cat(tokens).unique(return_inverse=True, return_counts=True)
        places_of_batches = places.split(list(map(len, tokens)))
        damping = self._settings.damping * (counts[:, None] + 1) / change.shape[1]

        def times_matrix(directions: torch.Tensor) -> torch.Tensor:
            """A batch at a time, since all the reference's vectors may take gigabytes."""
            total = damping * directions
            for batch, rows in zip(reference, places_of_batches, strict=True):
                vectors = batch.vectors[batch.strengths > 0]
                total.index_add_(0, rows, vectors * torch.linalg.vecdot(vectors, directions[rows])[:, None])
            return total

        solution = torch.empty(change.shape, device=change.device)
        for rows, of_change in zip(solution.split(ROWS_AT_ONCE), change.split(ROWS_AT_ONCE), strict=True):
            normalize(self._whitener.of_change(of_change), out=rows)
        weights = (1 + counts / PRIOR_COUNT) ** -self._settings.decline
        solution[seen] = weights[:, None] * normalize(conjugate_gradients(times_matrix, solution[seen], STEPS))
        return solution

    @staticmethod
    def read(batch: Lookups, solution: torch.Tensor) -> torch.Tensor:
        return batch.strengths * torch.linalg.vecdot(batch.vectors, solution[batch.tokens])
