"""The page on which an editor reviews the sites."""

from fourworld._audit.marks.advice import NEEDS
from fourworld._audit.marks.results import MarkResult
from fourworld._audit.report.pages import render

SHOWN_SITES, SHOWN_WORDS = 5000, 18


def review_page(result: MarkResult) -> str:
    placed = [(text, site) for text in result.newest for site in text.sites]
    by_id: dict[str, list[dict[str, object]]] = {}
    for text, site in placed[:SHOWN_SITES]:
        before = site.before(text.text, SHOWN_WORDS)
        after = site.after(text.text, SHOWN_WORDS)
        by_id.setdefault(text.id, []).append({"site": site, "before": before, "after": after})
    return render("review.html", result=result, needs=NEEDS, by_id=by_id, sites=len(placed), shown_sites=SHOWN_SITES)
