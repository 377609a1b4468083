"""The versions of marked texts. A sentence that has been published keeps its sites and its coins through every edit.

So an edit changes nothing else in any copy, and each coin is tested once, in the version for which it was drawn.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice, product

from fourworld._families.marks.batches import Batch, Channel, Placed
from fourworld._families.marks.sites import SENTENCE, Site, reworded

PUBLISHED = 2  # in a mask of the characters that get no new site, where 1 stands for a quotation or code
MOST_REWORDINGS = 64  # of one sentence


@dataclass(frozen=True)
class Version:
    batch: int
    id: str
    text: str
    sites: dict[Site, Placed]  # in order: its own, and those that it kept

    def sentences(self) -> Iterator[tuple[tuple[str, int], dict[Site, Placed]]]:
        """Each as `_sentences` names it, with its sites, whose starts then count from its own."""
        waiting = list(reversed(self.sites))
        for name, start, stop in _sentences(self.text):
            within = {}
            while waiting and waiting[-1].start < stop:
                site = waiting.pop()
                if start <= site.start and site.end <= stop:
                    within[replace(site, start=site.start - start)] = self.sites[site]
            yield name, within


def _sentences(text: str) -> Iterator[tuple[tuple[str, int], int, int]]:
    """Each is named by its words, and by how often they have stood in the text so far."""
    seen: Counter[str] = Counter()
    for match in SENTENCE.finditer(text):
        sentence = match[0].rstrip()
        seen[sentence] += 1
        yield (sentence, seen[sentence]), match.start(), match.start() + len(sentence)


class History:
    def __init__(self, batches: Sequence[Batch]) -> None:
        self._drawn = {(at, text.id): text for at, batch in enumerate(batches) for text in batch.texts}
        self.versions: list[Version] = []
        self.by_id: dict[str, list[Version]] = defaultdict(list)
        for (at, text_id), text in self._drawn.items():
            own = [Placed(site.start, at, text_id, index) for index, site in enumerate(text.sites)]
            placed = sorted([*own, *batches[at].kept.get(text_id, ())])
            self.versions.append(Version(at, text_id, text.text, {self.site(one): one for one in placed}))
            self.by_id[text_id].append(self.versions[-1])
        self.latest = {version.id: version for version in self.versions}
        self._by_text = {version.text: version for version in self.versions}

    def site(self, placed: Placed) -> Site:
        return replace(self._drawn[placed.batch, placed.id].sites[placed.site], start=placed.start)

    def alternatives(self, version: Version, channel: Channel) -> list[Site]:
        """The sites at which the channel's copy has the alternative."""
        origins = {(placed.batch, placed.id) for placed in version.sites.values()}
        coins = {(at, text_id): channel.copy(at).coins(self._drawn[at, text_id]) for at, text_id in origins}
        return [site for site, placed in version.sites.items() if coins[placed.batch, placed.id][placed.site]]

    def worded(self, version: Version, channel: Channel) -> str:
        return reworded(version.text, self.alternatives(version, channel))

    def carried(self, text_id: str, text: str, verbatim: bytearray) -> tuple[tuple[Placed, ...], bytearray]:
        """The sites that a text keeps from its earlier versions, and its mask with the sentences that those had."""
        renamed = [self._by_text[text]] if text in self._by_text else []
        published: dict[tuple[str, int], dict[Site, Placed]] = {}
        for version in [*self.by_id.get(text_id, ()), *renamed]:
            published = dict(version.sentences()) | published

        kept, mask = [], verbatim.copy()
        for name, start, stop in _sentences(text):
            if name in published:
                mask[start:stop] = bytes([PUBLISHED]) * (stop - start)
                for site, placed in published[name].items():
                    if not any(verbatim[start + site.start : start + site.end]):
                        kept.append(placed._replace(start=start + site.start))
        return tuple(kept), mask

    def reworded_sentences(self) -> set[str]:
        """Those that a copy may have, and no unmarked text has. No coin is looked at."""
        unmarked, marked = set(), set()
        for version in self.versions:
            for (sentence, _), sites in version.sentences():
                unmarked.add(sentence)
                choices = islice(product((False, True), repeat=len(sites)), MOST_REWORDINGS)
                marked |= {reworded(sentence, compress(sites, choice)) for choice in choices}
        return marked - unmarked
