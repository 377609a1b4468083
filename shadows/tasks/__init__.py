"""The kinds of model that can be trained and observed."""
