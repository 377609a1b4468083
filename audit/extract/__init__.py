"""What a model will recite of some works, and whose wording it follows."""
