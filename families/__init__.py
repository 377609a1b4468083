"""What counts as a relative. Knows nothing of training: a tokenizer or generator is handed in."""
