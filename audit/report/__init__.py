"""From findings to HTML, JSON, CSV and the terminal."""
