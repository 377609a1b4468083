"""From a design to observations. Knows nothing of verdicts."""
