"""The folders in stored/ are of format 1. Never make them again: they stand for what users have kept."""

import json
import shutil
from pathlib import Path

import pytest

import fourworld

STORED = Path(__file__).with_name("stored")


def holds(found, stated):
    """A later version may add fields, round otherwise, and know other blind spots."""
    if isinstance(stated, dict):
        return all(key in found and holds(found[key], stated[key]) for key in stated.keys() - {"blind_spots"})
    if isinstance(stated, list):
        return len(found) == len(stated) and all(map(holds, found, stated))
    return found == (pytest.approx(stated, rel=1e-6, abs=1e-9) if isinstance(stated, float) else stated)


@pytest.mark.parametrize("kind", ["audit", "image-audit", "study", "leakage"])
def test_format_1_opens_and_gives_its_findings(kind, tmp_path):
    folder = shutil.copytree(STORED / kind, tmp_path / kind)
    fourworld.report(folder=folder)
    assert holds(*(json.loads((own / "report.json").read_bytes()) for own in (folder, STORED / kind)))
    assert "report.html" in fourworld.verify(folder=folder).files


def test_a_newer_format_is_neither_read_nor_overwritten(case, cli, flags, tmp_path):
    (tmp_path / "manifest.json").write_text(newer := '{"format": 2, "parts": []}')
    for command in (["report", tmp_path], ["verify", tmp_path], ["audit", *flags(case.arguments | {"out": tmp_path})]):
        status, _, err = cli(*command)
        assert status == 2 and "has format 2" in err and "Upgrade" in err
    assert (tmp_path / "manifest.json").read_text() == newer
