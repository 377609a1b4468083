"""What a measurement of leakage says, in sentences for a reader with no statistics."""
