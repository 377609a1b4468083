"""Studies, trials and benchmarks. Not installed: run them from the repository's root."""
