"""The findings of `extract`."""

from fourworld._audit.cli.display.terminal import say, table
from fourworld._audit.extract.results import ExtractResult
from fourworld._audit.report.extract_wording import answer, controls_sentence, most_recited, share, wording_cell

SHOWN_CLAIMS = 20


def show_extraction(result: ExtractResult) -> None:
    rows = [
        (
            claim.id,
            share(claim.reproduced),
            share(claim.reproduced_by_base),
            share(claim.nearly_reproduced),
            wording_cell(claim),
            f"{claim.scored_windows:,} of {claim.windows:,}",
        )
        for claim in most_recited(result)
    ]
    table(("work", "recited", "by the base", "nearly", "wording", "windows scored"), rows[:SHOWN_CLAIMS])
    if len(rows) > SHOWN_CLAIMS:
        say(f"These are the {SHOWN_CLAIMS} most recited of {len(rows):,} works. claims.csv has all.")
    for sentence in (*answer(result), controls_sentence(result)):
        say(sentence)
