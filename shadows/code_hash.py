"""A hash of the code that reads a model, so that no stored answer outlives it and nobody has to raise a version."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from fourworld._shadows.design import digest

PACKAGE = Path(__file__).parent
LIBRARIES = ("transformers", "peft")  # they build a model from its files, and hold its forward pass
# Every other module counts, also one that is added later.
_NO_PART_IN_READING = {
    *("checkpoint", "packing.py", "reading.py", "templating.py"),  # they make recipes and rows, which a key holds
    *("cost.py", "footprint.py"),  # they say what a job will cost
    *("cluster.py", "executors.py", "parts.py", "store.py", "workers.py"),  # where and when a job runs
}


@cache
def code_sha256() -> str:
    sources = {}
    for path in PACKAGE.rglob("*.py"):
        module = path.relative_to(PACKAGE)
        if module.parts[0] not in _NO_PART_IN_READING:
            sources[module.as_posix()] = path.read_text(encoding="utf-8")
    return digest(sources, {library: version(library) for library in LIBRARIES})
