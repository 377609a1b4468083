"""The report of an extraction, as files."""

from typing import Any

from fourworld._audit.extract.coverage import NEAR
from fourworld._audit.extract.forks import LEAD
from fourworld._audit.extract.results import Example, ExtractResult, Recited, RecitedClaim
from fourworld._audit.findings.text import csv_text
from fourworld._audit.report import extract_wording
from fourworld._audit.report.pages import render
from fourworld._audit.report.passages import differences

EXHIBITS, LISTED_CLAIMS = 100, 200
SHOWN_EXAMPLES = 2


def shown_examples(claim: RecitedClaim) -> list[Example]:
    """A near one takes the last place, if there is any."""
    exact = [example for example in claim.examples if example.is_reproduced]
    near = [example for example in claim.examples if not example.is_reproduced]
    return [*exact[: SHOWN_EXAMPLES - bool(near)], *near][:SHOWN_EXAMPLES]


def _row(role: str, text: Recited) -> dict[str, Any]:
    shares = ("reproduced", "reproduced_by_base", "reproduced_beyond_base", "nearly_reproduced")
    row = {name: getattr(text, name, None) for name in ("id", "characters", *shares, "windows", "scored_windows")}
    return row | {"passages": len(text.passages), "role": role}


def extract_files(result: ExtractResult) -> dict[str, bytes]:
    claims = extract_wording.most_recited(result)
    shown = [claim for claim in claims if claim.examples or any(version.forks for version in claim.versions)]
    page = render(
        "extract.html",
        result=result,
        words=extract_wording,
        listed=claims[:LISTED_CLAIMS],
        exhibited={claim.id: claim for claim in shown[:EXHIBITS]},
        shown_examples=shown_examples,
        differences=differences,
        near=NEAR,
        lead=LEAD,
    )
    rows = [*(_row("claim", claim) for claim in result.claims), *(_row("control", one) for one in result.controls)]
    return {
        "report.json": result.model_dump_json().encode(),
        "report.html": page.encode(),
        "claims.csv": csv_text(rows).encode(),
    }
