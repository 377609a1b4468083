"""How much of a text was trained on word for word, at least."""
