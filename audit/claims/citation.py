"""Reading the search that an audit is to cite."""

from pathlib import Path

from fourworld._audit.runs.cited import CitedClaim, CitedSearch
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.search.analysis import analyse
from fourworld._audit.search.results import SearchResult
from fourworld._families.errors import InputError
from fourworld._families.records import Fields, read_records
from fourworld._families.records.images import holds_images
from fourworld._families.records.memory import RecordSource


def _read_search(folder: RunFolder) -> SearchResult:
    """From its manifest, since its report.json could say anything."""
    if folder.kind() != "search":
        raise InputError(f"{folder.path}: is not the folder of a search. Give the --out of `fourworld search`.")
    folder.check_plan_is_intact()
    folder.check_outcomes_are_intact()
    try:
        return analyse(folder)
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise folder.damaged(f"its parts do not fit together: {error!r}") from error


def cited_search(path: str, claims: RecordSource, fields: Fields) -> CitedSearch:
    """The search may have further claims, which are left out."""
    if holds_images(claims):
        raise InputError(f"{claims}: holds images, and a search is of texts. Leave out --search.")
    result = _read_search(RunFolder(Path(path)))
    searched = {claim.id: claim for claim in result.claims}
    cited = {}
    for record in read_records(claims, fields):
        claim = searched.get(record.id)
        if claim is None or claim.text != record.text:
            problem = "has no claim" if claim is None else "has another text for the claim"
            raise InputError(f"{path}: {problem} {record.id!r}. Search again, with the claims of this audit.")
        cited[claim.id] = CitedClaim(kind=claim.kind, covered=claim.covered, sentence=claim.sentence)
    return CitedSearch(
        manifest_sha256=result.manifest_sha256,
        date=result.versions.get("date", ""),
        training_set=result.training_set.name,
        records=result.training_set.records or 0,
        is_partial=result.is_partial,
        claims=cited,
    )
