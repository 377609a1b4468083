"""An estimate of a passage's covered share. Its model need not be true, since it only gives a statistic."""

import numpy as np
from scipy.special import logsumexp, softmax

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.evidence.gaps import student_log_kernel

# A hidden Markov chain steps between tokens that are IN and OUT. These are the chains that are averaged over.
SHARES = np.array([0.1, 0.4, 0.7, 0.9, 1.0])
GAP_TOKENS = np.array([2.5, 16.0])  # the mean length of a run that is OUT
COVERED = np.array([[0, 0.15, 0.65, 0.93, 1], SHARES])  # by each chain, roughly: short gaps break more runs
STRENGTHS = np.array([0.25, 0.5, 0.8, 1.2, 1.8, 2.7, 4.0])
SPILL = 0.1  # the share of its lift that an OUT token gets
DEGREES = 30  # of the Student-t noise


def estimated_cover(readings: Values, effects: Values) -> Values:
    """(2, passages): the posterior mean and variance.

    Both arguments are (passages, tokens), in standard deviations. Padding has no effect.
    """
    shares, gap_tokens = (grid.reshape(-1, 1, 1).astype(np.float32) for grid in np.meshgrid(SHARES, GAP_TOKENS))
    # Where few tokens are IN, the gaps must be longer than stated.
    leaves_gap = np.minimum(1 / gap_tokens, shares / np.maximum(2 * (1 - shares), 1e-6))
    stays_in = 1 - leaves_gap * (1 - shares) / shares
    strengths = STRENGTHS[:, None].astype(np.float32)

    # The forward algorithm, on arrays of (chains, strengths, passages).
    is_in, log_likelihood = shares, np.zeros((len(shares), len(strengths), len(readings)), np.float32)
    for reading, effect in zip(readings.T.astype(np.float32), effects.T.astype(np.float32), strict=True):
        lift = strengths * effect
        log_in = student_log_kernel((reading - lift) ** 2, DEGREES)
        log_out = student_log_kernel((reading - SPILL * lift) ** 2, DEGREES)
        joint_in = is_in * np.exp((log_in - log_out).clip(-30, 30))
        total = joint_in + (1 - is_in).clip(min=0)
        log_likelihood += np.log(total) + log_out
        is_in = leaves_gap + (stays_in - leaves_gap) * joint_in / total
    posterior = softmax(logsumexp(log_likelihood.astype(float), axis=1), axis=0)
    mean = COVERED.ravel() @ posterior
    return np.stack([mean, COVERED.ravel() ** 2 @ posterior - mean**2])
