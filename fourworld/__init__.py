"""Functions of the public API are loaded on first use."""
