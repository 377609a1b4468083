"""What a model leaks, where its owner knows the members."""
