"""An audit's findings, and the demo's."""

from pathlib import Path

from fourworld._audit.api.demo import Demo
from fourworld._audit.cli.display.terminal import close, say, table
from fourworld._audit.findings.results import Alternative, AuditResult, ClaimResult, Exposure
from fourworld._audit.findings.text import p_value
from fourworld._audit.findings.verdict import Verdict
from fourworld._audit.report.audit_files import (
    exposure_found,
    headline,
    named_versions,
    ordinary_verdict,
    verbatim_share,
)
from fourworld._audit.report.pages import WORLD_NAMES
from fourworld._families.speeches import CREDIT
from fourworld._shadows.design import World


def _with_p_values(said: str, finding: ClaimResult | Exposure | Alternative) -> str:
    if finding.p_value is None:
        return said
    return f"{said}, p {p_value(finding.p_value)} ({p_value(finding.holm_p_value)})"


def _row(claim: ClaimResult) -> tuple[str, ...]:
    exposure = _with_p_values(exposure_found(claim), claim.exposure)
    versions = named_versions(claim)
    if len(claim.alternatives) == 1:
        versions = _with_p_values(versions, claim.alternatives[0])
    # The claim's own p-value is that of `attribute`. Any other verdict rests on the exposure's.
    verdict = _with_p_values(claim.verdict, claim) if claim.verdict is Verdict.ATTRIBUTE else claim.verdict
    return claim.id, exposure, versions, verbatim_share(claim), verdict, ordinary_verdict(claim)


def _show_headline(result: AuditResult) -> None:
    for line in headline(result):
        say(line)


def show_audit(result: AuditResult) -> None:
    heads = "claim", "exposure", "named versions", "verbatim at least", "verdict", "ordinary audit"
    columns = zip(heads, *map(_row, result.claims), strict=True)
    tested_heads, *rows = zip(*(column for column in columns if set(column[1:]) != {"–"}), strict=True)
    table(tested_heads, rows)
    say("In brackets is each p-value after Holm's adjustment: the stricter test for many claims.")
    say(f"The audit read the model's {'weights and outputs' if result.access == 'weights' else 'outputs alone'}.")
    if not result.shadows:
        say(f"It trained no shadows, and ranked each claim among {result.sizes['controls']:,} controls.")
    say("")
    _show_headline(result)


def _show_body_of_work(demo: Demo, known: list[ClaimResult]) -> None:
    rows = []
    for claim in known:
        truth = "yes" if demo.truth[claim.id].has_record else "no"
        rows.append((claim.id, truth, ordinary_verdict(claim), _with_p_values(exposure_found(claim), claim.exposure)))
    table(("claim", "truth: trained on", "from outputs alone", "exposure"), rows)
    for world, texts in ((World.H10, "were"), (World.H00, "were not")):
        found = [claim.exposure.found for claim in known if demo.truth[claim.id] is world]
        say(f"Of {len(found)} texts that {texts} trained on, fourworld finds a trace of {sum(found)}.")
    _show_headline(demo.result)


def _show_four_worlds(demo: Demo, known: list[ClaimResult]) -> None:
    rows = []
    for claim in known:
        truth = f"{demo.truth[claim.id].name} {WORLD_NAMES[demo.truth[claim.id]]}"
        findings = exposure_found(claim), named_versions(claim), verbatim_share(claim), claim.verdict
        rows.append((claim.id, truth, ordinary_verdict(claim), *findings))
    heads = "claim", "truth: trained on", "ordinary audit", "exposure", "the reprint is", "verbatim at least", "verdict"
    table(heads, rows)
    for world, texts in ((World.H01, "whose reprint alone was"), (World.H10, "that alone were")):
        claims = [claim for claim in known if demo.truth[claim.id] is world]
        flagged = sum(bool(claim.evidence and claim.evidence.ordinary.flagged) for claim in claims)
        excluded, favoured = (sum(bool(claim.versions(name)) for claim in claims) for name in ("excluded", "favoured"))
        attributed = sum(claim.verdict is Verdict.ATTRIBUTE for claim in claims)
        say(
            f"Of {len(claims)} texts {texts} trained on, an ordinary audit calls {flagged} members. fourworld excludes "
            f"the reprint for {excluded}, favours it for {favoured}, and attributes {attributed}."
        )
    say("Excluding the known reprint is not enough to attribute a text: unknown reprints must be excluded too.")


def show_demo(demo: Demo, folder: Path) -> None:
    known = sorted((claim for claim in demo.result.claims if claim.id in demo.truth), key=lambda c: demo.truth[c.id])
    (_show_four_worlds if demo.result.shadows else _show_body_of_work)(demo, known)
    close(demo.result.warnings, folder)
    for line in (f"Text: {CREDIT}.", "To change the inputs and audit again:", "", f"  {demo.command}"):
        say(line)
