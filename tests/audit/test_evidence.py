"""The audit with shadows on planted truths: attribution, its resolution and the verbatim bound."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from fourworld import Verdict
from fourworld._audit.claims.analysis import analyse_stored
from fourworld._audit.design.arms import Arm
from fourworld._audit.evidence import rates
from fourworld._audit.evidence.examined import WithShadows
from fourworld._audit.evidence.exposure import exposure_p_values
from fourworld._audit.evidence.gaps import GapTest
from fourworld._audit.evidence.group import Decisions, ShadowGroup
from fourworld._audit.evidence.layout import Layout
from fourworld._audit.evidence.relatives import against_own_shadows
from fourworld._audit.evidence.signals import LOG_PROBS, WEIGHTS
from fourworld._audit.evidence.verbatim.bound import Verbatim, best_supported
from fourworld._audit.evidence.verbatim.covered import covered_shares
from fourworld._audit.evidence.wordings import rivals
from fourworld._shadows.design import World
from fourworld._shadows.observations import Observation
from tests.audit.planted import Physics, Planted, edited, works

TARGETS, TOKENS, BLOCKS, ALPHA = 48, 40, 12, 0.05
EVERY = range(TARGETS)
DOCUMENT = TARGETS  # the number of one more claim, of ten passages


@pytest.fixture(scope="module")
def planted():
    """The known relative of the first claim lacks 8 tokens, and that of the second only its last."""
    rng = np.random.default_rng(0)
    claims = [*works(rng, TARGETS, TOKENS), *works(rng, 1, TOKENS, passages=10)]
    versions = [(claims[0][0][:-8],), (claims[1][0][:-1],)]
    return Planted(rng, claims, works(rng, 60, TOKENS), versions, blocks=BLOCKS, physics=Physics(effect=6))


def read(planted, trained, **changes):
    stored = planted.stored(trained, **changes)
    layout = Layout(stored.manifest, stored.manifest.claimed)
    return WithShadows(stored, layout, [LOG_PROBS, WEIGHTS], stored.blocks(0))


def p_values(planted, trained, **changes):
    return ShadowGroup([read(planted, trained, **changes)], GapTest).p_values


@pytest.fixture(scope="module")
def of_members(planted):
    stored = planted.stored(planted.members([*EVERY, DOCUMENT]))
    return stored, analyse_stored(stored, ALPHA, "")


@pytest.mark.parametrize("arm", [Arm.SINGLE, Arm.PAIR, Arm.REPEATED, Arm.SEVERAL])
def test_relatives_alone_are_found_and_attributed_at_most_at_alpha(planted, arm):
    each = [p_values(planted, {number: planted.relatives(number, arm) for number in EVERY}) for _ in range(3)]
    largest = np.array([np.max([p.nothing, *p.arms.values()], axis=0)[:TARGETS] for p in each])
    assert (largest <= ALPHA).sum() <= binom.ppf(0.999, largest.size, ALPHA)
    assert np.mean([p.nothing[:TARGETS] <= ALPHA for p in each]) > 0.95


def test_the_record_is_attributed_where_the_signal_is_clear(of_members):
    _, result = of_members
    assert np.mean([claim.verdict is Verdict.ATTRIBUTE for claim in result.claims]) > 0.8
    assert result.collection.at_least >= 40 and len(result.assumptions) == 2


def test_held_out_shadows_give_the_same_picture(of_members):
    counted = of_members[1].pooled.rates
    assert counted.attribute["H00"].k == 0 and counted.attribute["H01"].low <= ALPHA
    assert counted.attribute["H10"].value > 0.8 and counted.ordinary["H01"].value > 0.8
    assert 0 < counted.exposure["H00"].low <= ALPHA


def test_exposure_must_stand_out_from_the_controls_where_the_shadows_are_too_quiet(planted):
    """What lifts whole works spreads seven times as widely in this model as in its shadows."""
    found = np.array([p_values(planted, {}, of_works=1.0).nothing <= ALPHA for _ in range(8)])
    assert found.mean() <= ALPHA + 3 * found.mean(axis=1).std(ddof=1) / np.sqrt(len(found))


def test_exposure_must_stand_out_from_the_shadows_where_the_controls_are_too_quiet(planted):
    model = read(planted, {}).model
    traces = np.where(model.layout.is_control, -1, model.readings.traces)
    quiet = replace(model, readings=replace(model.readings, traces=traces))
    assert (exposure_p_values(replace(quiet, shadows=None)) <= ALPHA).all()
    assert (exposure_p_values(quiet) <= ALPHA).sum() <= binom.ppf(0.999, TARGETS + 1, ALPHA)


def test_nothing_is_attributed_where_the_shadows_show_that_the_test_tells_nothing():
    """Here a relative teaches the tokens that it lacks as well, as it does in a classifier."""

    class Blurred(Physics):
        def _taught(self, query, passages):
            return np.full(len(query) - 1, float(len(passages or ()) > 0))

    rng = np.random.default_rng(1)
    planted = Planted(rng, works(rng, 100, 20), works(rng, 60, 20), blocks=8, physics=Blurred(effect=3))
    result = planted.result(planted.members(range(100)), alpha=0.2)
    by_chance = [claim for claim in result.claims if max(claim.evidence.p_values.values()) <= 0.2]
    assert by_chance and {claim.verdict for claim in by_chance} == {Verdict.RECORD_OR_RELATIVE}
    assert "too poor at telling" in by_chance[0].reasons[1] and all(claim.p_value is None for claim in result.claims)


def test_shadows_tell_claims_from_their_versions():
    rng = np.random.default_rng(3)
    claims = works(rng, 30, TOKENS)
    versions = [edited(rng, claim, 4) for claim in claims]
    planted = Planted(rng, claims, works(rng, 60, TOKENS), versions, blocks=8, physics=Physics(effect=3))
    counted = planted.result({}).pooled.alternatives
    assert max(counted["excluded"]["H01"].value, counted["favoured"]["H10"].value) <= ALPHA
    assert min(counted["excluded"]["H10"].low, counted["favoured"]["H01"].low) > 0.75


def test_a_known_relative_within_the_resolution_bars_attribution(planted, of_members):
    far, close = of_members[1].claims[:2]
    assert far.evidence.p_values["known"] <= ALPHA and far.evidence.resolution_tokens <= 8
    assert close.verdict is Verdict.RECORD_OR_RELATIVE and "lack only 1" in close.reasons[1]
    assert p_values(planted, {0: planted.relatives(0, Arm.KNOWN)}).arms[Arm.KNOWN][0] > ALPHA


def test_a_cut_claim_says_so_and_a_twin_bars_attribution(of_members):
    stored, result = of_members
    first, second = [number for number, claim in enumerate(result.claims) if claim.verdict is Verdict.ATTRIBUTE][:2]
    claims = list(stored.manifest.claims)
    claims[first] = claims[first].model_copy(update={"tokens": 90})
    claims[second] = claims[second].model_copy(update={"twins": ("t",)})
    changed = replace(stored, manifest=stored.manifest.model_copy(update={"claims": claims}))
    at_ten = analyse_stored(changed, 0.1, "").claims
    assert "first 40 of the claim's 90 tokens" in at_ten[first].sentence
    assert at_ten[second].verdict is Verdict.RECORD_OR_RELATIVE
    assert at_ten[first].evidence.p_values == result.claims[first].evidence.p_values  # whatever α is


def test_a_score_far_on_the_side_of_non_members_is_no_evidence(planted):
    assert (p_values(planted, planted.members(EVERY), effect=-6).nothing[:TARGETS] > 0.9).all()


def test_a_document_is_not_attributed_if_one_passage_has_a_gap(planted, of_members):
    assert of_members[1].claims[DOCUMENT].evidence.p_values["made-up"] <= ALPHA
    with_gaps = [p_values(planted, {DOCUMENT: planted.relatives(DOCUMENT, Arm.SINGLE)}) for _ in range(4)]
    assert all(p.nothing[DOCUMENT] <= ALPHA for p in with_gaps)
    assert sum(p.arms[Arm.SINGLE][DOCUMENT] <= ALPHA for p in with_gaps) <= 1


def test_a_lead_over_a_targets_own_shadows_holds_its_level():
    rng = np.random.default_rng(0)
    levels, counted = rng.normal(0, 5, 4000), rng.random((8, 4000)) < 0.9
    null, observed = levels + rng.standard_t(3, (8, 4000)), levels + rng.standard_t(3, 4000)
    low, high = binom.interval(0.999, 4000, ALPHA)
    assert low <= (against_own_shadows(observed, null, counted) <= ALPHA).sum() <= high
    assert (against_own_shadows(observed + 6, null, counted) <= ALPHA).mean() > 0.9


def test_a_claims_rate_is_that_of_its_weakest_arm_and_no_ratio_is_made_of_nothing():
    arms, attribute = np.array([[Arm.SINGLE]] * 6 + [[Arm.REPEATED]] * 2), np.zeros((8, 4, 1), bool)

    def evidence():
        return rates.of_target(Decisions(attribute, attribute, attribute, arms), 0, list(Arm))

    assert evidence()["lr_plus"] is None
    attribute[6:, World.H01] = True
    assert evidence()["lr_plus"].value == 0 < evidence()["lr_plus"].high
    attribute[:, World.H10] = True
    worst = evidence()["rates"].attribute["H01"]
    assert (worst.k, worst.n, evidence()["weakest_arm"], evidence()["lr_plus"].value) == (2, 2, Arm.REPEATED, 1)


def test_only_a_wording_that_no_shadow_prefers_is_shown():
    def answer(tokens, rival_log_probs):
        return Observation(np.array([0, 3]), np.full(3, -3.0), np.array(tokens), np.array(rival_log_probs))

    shadows = [answer([1, 1, 1], [-2.0, -2.0, -1.0])]
    (found,) = rivals(answer([1, 7, 7], [-0.5, -0.5, -1.0]), shadows, 10, {7: " Tuesday"})
    assert (found.position, found.wording) == (12, " Tuesday")


RELATIVES = {
    "scattered": lambda text, rng: tuple(3999 if rng.random() < 0.2 else token for token in text),
    "cut": lambda text, rng: text[:10] + text[24:],
    "excerpt": lambda text, rng: text[12:32],
    "nothing": lambda text, rng: (3999, 3999),
}


@pytest.fixture(scope="module")
def bounds():
    return bounding(Physics(effect=2.5), TOKENS)


def bounding(physics, tokens):
    """Gives the bounds and the true shares of a model that was trained on some version of each passage."""
    rng = np.random.default_rng(2)
    claims = [*works(rng, TARGETS, tokens), *works(rng, 1, tokens, passages=10)]
    planted = Planted(rng, claims, works(rng, 60, tokens), blocks=8, physics=physics)
    verbatim = Verbatim(read(planted, {}).shadows)

    def of(version, repeats=1):
        trained = {number: tuple(version(text, rng) for text in work) for number, work in enumerate(claims)}
        covered = [covered_shares([target.tokens], trained[n])[0] for n, target in enumerate(planted.targets)]
        model = read(planted, {number: work * repeats for number, work in trained.items()}).model
        return verbatim.bounds(model.readings, ALPHA), np.array(covered)

    return of


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize("kind", RELATIVES)
def test_the_verbatim_bound_is_too_high_at_most_at_alpha(bounds, kind, repeats):
    too_high = np.array([np.greater(*bounds(RELATIVES[kind], repeats)) for _ in range(6)])
    for flags in (too_high[:, :DOCUMENT], too_high[:, DOCUMENT]):
        assert flags.sum() <= binom.ppf(0.999, flags.size, ALPHA)


def test_the_verbatim_bound_follows_the_true_share():
    """The noise is all but normal here, and a token's lift is twice as large."""
    bounds = bounding(Physics(effect=1.4, of_works=0, degrees=100, correlation=0), 60)
    whole = np.array([bounds(lambda text, _: text)[0] for _ in range(5)])
    assert np.median(whole[:, :DOCUMENT]) >= 0.75 and np.median(whole[:, DOCUMENT]) >= 0.85
    most, _ = bounds(lambda text, _: text[:50])
    assert 0.4 <= most[DOCUMENT] < 0.85  # of the document: one short passage with a gap says too little


def test_the_covered_share_counts_only_runs_of_five():
    text = tuple(range(20))
    records = [[text], [text[:4], text[10:16]], [text[:7] + text[8:]], [text[:3] + text[4:]], []]
    assert [covered_shares([text], held)[0] for held in records] == [1, 0.3, 0.95, 0.8, 0]


def test_the_marks_cover_the_bound_with_the_best_runs():
    evidence = np.r_[np.linspace(3, 4, 10), -2, 9, 9, 9, -2, np.linspace(1, 2, 5)]
    assert np.flatnonzero(best_supported(evidence, 0.75)).tolist() == [*range(10), *range(15, 20)]
    assert np.flatnonzero(best_supported(evidence, 0.6)).tolist() == [*range(10), 15, 16]
    assert not best_supported(evidence, 0).any()
