"""How much of a claim's text and relatives its exhibit has room for. The appendix shows the rest."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from fourworld._audit.findings.results import AlternativeFinding, ClaimResult, KnownRelative
from fourworld._audit.report.passages import Run, compared, fitted, marked

# With the longest table of findings, these fill two pages of US Letter.
TEXT_LINES = 9
COMPARISON_LINES = 14  # for all of them together
COMPARISON_COLUMNS = 38
COMPARISONS = 2
PICTURES = 12


class ShownRelative(NamedTuple):
    relative: KnownRelative
    sides: list[tuple[list[Run], bool]]  # the claim's and its own, each with whether it is whole

    @classmethod
    def of(cls, claim: ClaimResult, relative: KnownRelative, lines: int) -> Self:
        sides = compared(claim.text, relative.text)
        return cls(relative, [fitted(side, lines, COMPARISON_COLUMNS) for side in sides])


@dataclass(frozen=True)
class Shown:
    claim: ClaimResult
    text: list[Run]
    has_whole_text: bool
    relatives: list[KnownRelative]
    comparisons: list[ShownRelative]

    @classmethod
    def of(cls, claim: ClaimResult) -> Self:
        text, has_whole_text = fitted(marked(claim), TEXT_LINES)
        if claim.thumbnail:
            return cls(claim, text, has_whole_text, list(claim.relatives[:PICTURES]), [])
        relatives = _decided_first(claim)[:COMPARISONS]
        comparisons = [ShownRelative.of(claim, relative, COMPARISON_LINES // len(relatives)) for relative in relatives]
        return cls(claim, text, has_whole_text, relatives, comparisons)

    @property
    def is_marked(self) -> bool:
        return any(run.style for run in marked(self.claim))

    @property
    def has_all_relatives(self) -> bool:
        is_cut = not all(is_whole for comparison in self.comparisons for _, is_whole in comparison.sides)
        return len(self.relatives) == len(self.claim.relatives) and not is_cut

    @property
    def has_detail(self) -> bool:
        return self.claim.evidence is not None or not (self.has_whole_text and self.has_all_relatives)


def _decided_first(claim: ClaimResult) -> list[KnownRelative]:
    """The closest favoured version and the closest excluded one, so that each side sees its own. Then the others."""
    findings = AlternativeFinding.FAVOURED, AlternativeFinding.EXCLUDED
    leading = {name for finding in findings for name in claim.versions(finding)[:1]}
    return sorted(claim.relatives, key=lambda relative: relative.id not in leading)
