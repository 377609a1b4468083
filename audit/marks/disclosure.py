"""Which copies' keys a trace's folder gives away. Whoever has a key can make that copy, so as few as possible."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fourworld._audit.marks.results import CopyFinding
from fourworld._families.errors import InputError
from fourworld._families.marks.coins import Copy, checkable_commitments, unsealed_commitments
from fourworld._families.marks.sites import MarkedText


def with_a_finding(findings: Sequence[CopyFinding]) -> set[str]:
    """The names of the copies that were found as a whole, or in any one text."""
    return {copy.name for copy in findings if copy.found or any(text.found for text in copy.texts)}


@dataclass(frozen=True)
class Keys:
    """All that the publisher has."""

    texts: Sequence[MarkedText]
    copies: Sequence[Copy]
    committed: Sequence[str]  # from the first commitment to the last

    @property
    def seals(self) -> tuple[str, ...]:
        return tuple(copy.seal for copy in self.copies)

    def commitment_for(self, disclosed: Sequence[Copy]) -> str | None:
        """The last one that covers these copies, and can be checked with their keys alone."""
        checkable, seals = checkable_commitments(self.texts, self.seals, disclosed), {copy.seal for copy in disclosed}
        return next((one for one in reversed(self.committed) if seals <= set(checkable.get(one, ()))), None)

    def needed_for(self, names: Collection[str]) -> tuple[Copy, ...]:
        """These copies, and any others without which the first commitment to one of them cannot be checked."""
        needed, covered = set(names), 0
        for count, commitment in enumerate(unsealed_commitments(self.texts, self.copies), start=1):
            if commitment in self.committed:
                if any(copy.name in names for copy in self.copies[covered:count]):
                    needed |= {copy.name for copy in self.copies[:count]}
                covered = count
        return tuple(copy for copy in self.copies if copy.name in needed)

    def chosen(self, names: Collection[str]) -> tuple[Copy, ...]:
        """Just these, as --disclose asks."""
        known = [copy.name for copy in self.copies]
        for name in names:
            if name not in known:
                raise InputError(f"--disclose: there is no copy {name!r}. Choose among {', '.join(known)}.")
        chosen = tuple(copy for copy in self.copies if copy.name in names)
        if self.commitment_for(chosen) is None:
            needed = ",".join(copy.name for copy in self.needed_for(names))
            raise InputError(
                f"--disclose: the commitment of these marks can be checked only with the keys of {needed}. Name them "
                "all. For later models, run `fourworld mark` again now, and publish the commitment that it adds."
            )
        return chosen
