"""From an extraction's manifest and observations to its result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fourworld._audit.extract.coverage import NEAR, Coverage, Flags, agreement, covered, runs
from fourworld._audit.extract.forks import ASSUMPTION
from fourworld._audit.extract.manifest import ExtractManifest, Writing
from fourworld._audit.extract.results import Example, ExtractResult, Recited, RecitedClaim, Try
from fourworld._audit.extract.versions import VersionTests
from fourworld._audit.modalities.base import naming
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Notice
from fourworld._families.files import file_sha256
from fourworld._shadows.observations import EXTRACTABLE, HALF_WINDOW, Arrays

TOO_SHORT = f"A text needs over {HALF_WINDOW} tokens that fit the model's context, so these were not tested"
REPEATS = "Passages that repeat their own prompt, which a model can copy without having learned them, stand in"


class _Analysis:
    def __init__(self, manifest: ExtractManifest, observations: Mapping[str, Arrays]) -> None:
        self._manifest, self._windows = manifest, manifest.model.scan.windows
        self._model = Coverage(manifest.model.scan, manifest.texts, observations)
        self._base = Coverage(manifest.base, manifest.texts, observations) if manifest.base else None
        self.tests = VersionTests(manifest, observations)
        writings = defaultdict(list)
        for writing in manifest.model.writings:
            writings[writing.window].append(writing)
        self._examples: dict[int, dict[int, Example]] = defaultdict(dict)  # by text, and by window
        for place, of_window in writings.items():
            example = self._example(place, of_window)
            if example.is_reproduced or example.tries[0].agreement >= NEAR:
                self._examples[self._windows[place].text][place] = example

    def _example(self, place: int, writings: Sequence[Writing]) -> Example:
        window, probability = self._windows[place], self._model.probabilities[place]
        text = self._manifest.texts[window.text].text[window.start : window.stop]
        tries = [
            Try(text=one.text, top_k=one.top_k, seed=one.seed, agreement=agreement(text, one.text)) for one in writings
        ]
        return Example(
            start=window.start,
            prompt=writings[0].prompt,
            prompt_tokens=writings[0].prompt_tokens,
            text=text,
            probability=probability,
            is_reproduced=probability >= EXTRACTABLE,
            tries=tuple(tries),
        )

    def _share(self, number: int, flags: Flags | None) -> float | None:
        return float(flags.mean()) if flags is not None and self._manifest.texts[number].windows else None

    def recited(self, number: int, by_base: Flags | None = None) -> dict[str, Any]:
        text, reproduced = self._manifest.texts[number], self._model.reproduced(number)
        nearly = covered(text, (self._windows[place] for place in self._examples[number])) & ~reproduced
        return {
            "id": text.id,
            "characters": len(text.text),
            "reproduced": self._share(number, reproduced),
            "nearly_reproduced": self._share(number, nearly),
            "windows": text.windows,
            "scored_windows": len(self._model.scored[number]),
            "passages": self._model.passages(number, by_base),
            "near_passages": runs(nearly),
        }

    def claim(self, number: int, alpha: float) -> RecitedClaim:
        by_base = self._base.reproduced(number) if self._base else None
        beyond_base = None if by_base is None else self._model.reproduced(number) & ~by_base
        siblings = [sibling for claim, sibling in self._manifest.pairs if claim == number]
        shares = [self._share(sibling, self._model.reproduced(sibling)) for sibling in siblings]
        return RecitedClaim(
            **self.recited(number, by_base),
            reproduced_by_base=self._share(number, by_base),
            reproduced_beyond_base=self._share(number, beyond_base),
            examples=tuple(self._examples[number].values()),
            versions=tuple(self.tests.version(number, *one, alpha) for one in zip(siblings, shares, strict=True)),
        )


def _warnings(manifest: ExtractManifest, claims: Sequence[RecitedClaim]) -> tuple[Notice, ...]:
    too_short = [text.id for text in manifest.texts if not text.windows]
    repeating = [claim.id for claim in claims if any(passage.repeats_itself for passage in claim.passages)]
    return (
        *manifest.warnings,
        *naming("text-too-short", TOO_SHORT, too_short),
        *naming("passage-repeats", REPEATS, repeating),
    )


def analyse(folder: RunFolder, alpha: float | None = None) -> ExtractResult:
    manifest = folder.read(ExtractManifest)
    analysis, alpha = _Analysis(manifest, folder.observations(manifest)), alpha or manifest.alpha
    roles = list(enumerate(text.role for text in manifest.texts))
    claims = tuple(analysis.claim(number, alpha) for number, role in roles if role == "claims")
    return ExtractResult(
        alpha=alpha,
        top_k=manifest.model.top_k,
        claims=claims,
        controls=tuple(Recited(**analysis.recited(number)) for number, role in roles if role == "controls"),
        null_places=len(analysis.tests.null),
        assumptions=(ASSUMPTION,) if manifest.pairs else (),
        warnings=_warnings(manifest, claims),
        exhibits=manifest.exhibits,
        versions=manifest.versions,
        manifest_sha256=file_sha256(folder.manifest_path),
    )
