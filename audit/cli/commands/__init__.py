"""Each command imports what it needs, so that `--help` answers at once."""

from fourworld._audit.cli.commands import audits, corpora, extract, leakage, marks, scores, search, stored, study  # noqa: F401
from fourworld._audit.cli.commands.application import app as app
