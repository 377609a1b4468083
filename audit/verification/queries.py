"""An audit's query file against its manifest."""

import json
from pathlib import Path

from fourworld._audit.design.manifest import AuditManifest
from fourworld._audit.modalities.text.manifest import TextManifest
from fourworld._audit.verification.places import differences
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256, read_text


def check_query_file(path: Path, manifest: AuditManifest) -> None:
    expected: dict[str, object] = {"task": manifest.task}
    if isinstance(manifest, TextManifest):  # a folder of format 1 has no hash of the file
        expected["queries"] = list(map(list, manifest.asked.queries))
    try:
        stored = json.loads(read_text(path))
        agrees = not any(differences({name: stored[name] for name in expected}, expected))
        agrees = agrees and manifest.queries_sha256 in (None, file_sha256(path))
    except (ValueError, KeyError, TypeError, RecursionError):
        agrees = False
    if not agrees:
        raise InputError(
            f"{path}: does not hold the queries of this audit. It was altered, or an earlier release's dry run "
            "replaced it. The original command writes it anew."
        )
