"""The trial of the weight reader: large stock fine-tunes on known records, audited with no shadows."""
