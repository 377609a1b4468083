"""From stored observations to p-values. docs/method.md derives the statistics.

To follow one claim, read in this order: `signals` (what a model shows of each token), `lifts` and `profile` (one
reading for each token), `exposure` (its score), `nulls` (what that is ranked among), `ranks` (its p-value) and `group`.
"""
