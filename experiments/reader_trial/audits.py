"""The auditor's side: audits with no shadows through the public function, and their findings against the truth."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

import fourworld
from experiments.reader_trial.owner import RECIPE_FILE, Owner, base_of
from experiments.reader_trial.roles import read_rows
from experiments.trial.targets import SECONDS_FILE
from fourworld import AuditResult
from fourworld._audit.evidence.collection import collection
from fourworld._audit.evidence.ranks import p_value
from fourworld._shadows.design import World, generator

ALPHAS = (0.05, 0.01)
COLLECTIONS, COLLECTION_SIZE, COLLECTION_CONTROLS = 400, 40, 200
FEW_CONTROLS = 199
# Untrained claims of a source of which other texts were trained on, and the controls that they are ranked among.
SOURCES = {
    "author": ("author_claims", "author_controls"),
    "author-other-controls": ("author_claims", "other_author_controls"),
    "subject": ("subject_claims", "subject_controls"),
    "subject-other-controls": ("subject_claims", "controls"),
}

Figure = dict[str, Any]


def _figure(decision: str, of: str, alpha: float, flags: Iterable[bool]) -> Figure:
    """With an exact interval, which leaves out the chance in the draw of the model and of the controls."""
    decisions = list(flags)
    k, n = int(sum(decisions)), len(decisions)
    low, high = binomtest(k, n).proportion_ci()
    rate = {"value": round(k / n, 4), "low": round(low, 4), "high": round(high, 4), "k": k, "n": n}
    return {"decision": decision, "of": of, "alpha": alpha} | rate


def _exposure(result: AuditResult, role: str, of: str) -> Iterator[Figure]:
    """A claim that the audit could not test counts as not found."""
    p_values = [claim.exposure.p_value or 1 for claim in result.claims if claim.id.startswith(f"{role}-")]
    for alpha in ALPHAS:
        yield _figure("exposure", of, alpha, (p <= alpha for p in p_values))


def _collections(result: AuditResult) -> Iterator[Figure]:
    """Each draws its untrained claims and its controls anew from the outsiders, by the scores of one audit."""
    scores = {one.id: one.evidence.distributions["whole"].model for one in result.claims if one.evidence}
    members, outsiders = ([scores[name] for name in scores if role in name] for role in ("members", "outsiders"))
    rng = generator(0, "collections")
    for trained in (0, COLLECTION_SIZE // 2):
        p_values = []
        for _ in range(COLLECTIONS):
            controls, untrained = np.split(rng.permutation(outsiders), [COLLECTION_CONTROLS])
            claims = [*rng.choice(members, trained, replace=False), *untrained[: COLLECTION_SIZE - trained]]
            p_values.append(collection(p_value(claims, [controls]), len(controls), min(ALPHAS)).p_value or 1)
        for alpha in ALPHAS:
            of = f"{COLLECTION_SIZE} claims with {trained} members"
            yield _figure("collection", of, alpha, (p <= alpha for p in p_values))


@dataclass(frozen=True)
class Auditor:
    folder: Path  # that `owner.train` made
    owner: Owner
    members: int
    outsiders: int
    controls: int
    corpus: int | None  # records, or all

    def _rows(self, role: str) -> list[dict[str, Any]]:
        return read_rows(self.folder, role)

    def _options(self, name: str, claims: Sequence[dict[str, Any]], controls: Sequence[Any]) -> dict[str, Any]:
        recipe = self.folder / RECIPE_FILE
        return {
            "claims": [{key: row[key] for key in ("id", "text", "messages") if key in row} for row in claims],
            "controls": controls,
            "corpus": self._rows("reference")[: self.corpus],
            "recipe": recipe if recipe.exists() else None,
            "model": self.folder / "tuned",
            "base": base_of(self.owner, self.folder),
            "out": self.folder / "audits" / name,
            "shadows": 0,
            "alpha": max(ALPHAS),
            "jobs": 1,
        }

    def _audit(self, name: str, claims: Sequence[dict[str, Any]], controls: Sequence[Any], **more: Any) -> AuditResult:
        return fourworld.audit(**self._options(name, claims, controls) | more)

    def _members_and_outsiders(self, name: str, **more: Any) -> AuditResult:
        claims = self._rows("members")[: self.members] + self._rows("outsiders")[: self.outsiders]
        return self._audit(name, claims, self._rows("controls")[: self.controls], **more)

    def forecast(self) -> Iterator[Figure]:
        """What the dry run expects, given the size of the training set."""
        options = self._options(
            "forecast", self._rows("members")[: self.members], self._rows("controls")[:FEW_CONTROLS]
        )
        options["recipe"] = options["recipe"] or {"train_size": self.owner.size}
        for alpha in ALPHAS:
            options["alpha"] = alpha
            power = fourworld.plan_audit(**options).power or 0
            share = {"value": round(power, 4), "low": "", "high": "", "k": "", "n": ""}
            yield {"decision": "forecast", "of": "members", "alpha": alpha} | share

    def exposure(self) -> Iterator[Figure]:
        timing, start = self.folder / "audit_seconds.txt", time.process_time()
        result = self._members_and_outsiders("exposure")
        if not timing.exists():  # a later run finds the observations in its store
            timing.write_text(f"{time.process_time() - start:.1f}")
        yield from _exposure(result, "members", "members")
        yield from _exposure(result, "outsiders", "outsiders")
        if self.outsiders >= COLLECTION_CONTROLS + COLLECTION_SIZE:
            yield from _collections(result)
        ours, owners = (round(float(path.read_text())) for path in (timing, self.folder / SECONDS_FILE))
        of = f"{len(result.claims)} claims and {result.sizes['controls']} controls"
        ratio = {"value": round(ours / owners, 2), "low": "", "high": "", "k": ours, "n": owners}
        yield {"decision": "CPU seconds over the owner's", "of": of, "alpha": ""} | ratio

    def no_corpus(self) -> Iterator[Figure]:
        result = self._members_and_outsiders("no-corpus", corpus=None)
        yield from _exposure(result, "members", "members")
        yield from _exposure(result, "outsiders", "outsiders")

    def source(self, name: str) -> Iterator[Figure]:
        claims, controls = SOURCES[name]
        if (self.folder / f"{claims}.jsonl").exists():
            result = self._audit(name, self._rows(claims), self._rows(controls)[:FEW_CONTROLS])
            yield from _exposure(result, claims, "untrained claims")

    def reprints(self) -> Iterator[Figure]:
        pairs = self._rows("pairs")
        reprints = [{"id": f"reprint-{row['id']}", "text": row["reprint"]} for row in pairs]
        result = self._audit("reprints", pairs, self._rows("controls")[:FEW_CONTROLS], siblings=reprints)
        claims = {claim.id: claim for claim in result.claims}
        for world in World:
            for kind, kinds in (("", (True, False)), (", natural", (True,))):
                chosen = [claims[row["id"]] for row in pairs if row["world"] == world.name and row["natural"] in kinds]
                if not chosen:
                    continue
                yield _figure("exposure", world.name + kind, result.alpha, (claim.exposure.found for claim in chosen))
                for finding in ("excluded", "favoured"):
                    flags = (f"reprint-{claim.id}" in claim.versions(finding) for claim in chosen)
                    yield _figure(finding, world.name + kind, result.alpha, flags)

    def figures(self, condition: str) -> list[Figure]:
        others = {"exposure": self.exposure, "reprints": self.reprints, "no-corpus": self.no_corpus}
        others["forecast"] = self.forecast
        return list(self.source(condition) if condition in SOURCES else others[condition]())


CONDITIONS = ("forecast", "exposure", "reprints", *SOURCES, "no-corpus")
