"""The audit's statistics and their calibration. docs/method.md derives them."""
