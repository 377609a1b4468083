"""Made-up relatives."""
