"""The fast training path, and the plain one that checks it."""
