"""From observations to one number for each record. Higher is always more member-like."""
