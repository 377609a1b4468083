"""Which copies' keys a trace's folder gives away. Whoever has a key can make that copy, so as few as possible."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fourworld._audit.marks.results import CopyFinding
from fourworld._families.errors import InputError
from fourworld._families.marks.batches import Batch, Channel, checkable_commitments
from fourworld._families.marks.coins import unsealed_commitments


def with_a_finding(findings: Sequence[CopyFinding]) -> set[str]:
    """The names of the copies that were found as a whole, or in any one text."""
    return {copy.name for copy in findings if copy.found or any(text.found for text in copy.texts)}


@dataclass(frozen=True)
class Keys:
    """All that the publisher has, of the batches that are tested."""

    batches: Sequence[Batch]
    copies: Sequence[Channel]
    committed: Sequence[str]  # from the first commitment to the last

    def commitment_for(self, disclosed: Sequence[Channel]) -> str | None:
        """The last one that covers these copies, and can be checked with their keys alone."""
        if not disclosed:
            return self.committed[-1]
        checkable, needed = checkable_commitments(self.batches, disclosed), 1 + max(map(self.copies.index, disclosed))
        covering = [one for one in self.committed if one in checkable and checkable[one].channels >= needed]
        return covering[-1] if covering else None

    def needed_for(self, names: Collection[str]) -> tuple[Channel, ...]:
        """These copies, and any others without which the first commitment to one of them cannot be checked."""
        needed, covered = set(names), 0
        unsealed = unsealed_commitments(self.batches[0].texts, [channel.copy(0) for channel in self.copies])
        for count, commitment in enumerate(unsealed, start=1):
            if commitment in self.committed:
                if any(copy.name in names for copy in self.copies[covered:count]):
                    needed |= {copy.name for copy in self.copies[:count]}
                covered = count
        return tuple(copy for copy in self.copies if copy.name in needed)

    def chosen(self, names: Collection[str]) -> tuple[Channel, ...]:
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
