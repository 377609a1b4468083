"""Rates, areas and effects, each with its interval."""
