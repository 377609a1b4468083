"""A four-world study: one intervention, described in one TOML file."""
