"""The memory and time of `audit --shadows 0` on large models, beside the dry run's estimates."""

import resource

MODEL, BASE = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-1.7B"


def peak_bytes() -> int:
    """The most that this process has had resident, mapped pages of files included. Linux counts it in kB."""
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
