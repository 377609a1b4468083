"""`mark`, with the page on which an editor reviews the sites."""

from fourworld._audit.marks.marking import mark
from fourworld._audit.marks.request import MarkRequest
from fourworld._audit.marks.results import MarkResult
from fourworld._audit.report.review import review_page
from fourworld._audit.runs.ledger import Ledger


def mark_with_page(request: MarkRequest) -> MarkResult:
    result = mark(request)
    Ledger.of_file(result.page, "mark").write(result.page, review_page(result).encode())
    return result
