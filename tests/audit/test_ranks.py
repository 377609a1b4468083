"""The audit without shadows on planted truths: each p-value's level and power, the list, and the body of work."""

import numpy as np
import pytest
from scipy.stats import binom, false_discovery_control, norm

from fourworld import Verdict
from fourworld._audit.claims.analysis import analyse_stored
from fourworld._audit.evidence.collection import collection
from fourworld._audit.evidence.examined import without_shadows
from fourworld._audit.evidence.exposure import exposure_p_values
from fourworld._audit.evidence.group import Group
from fourworld._audit.evidence.guesser import Guess
from fourworld._audit.evidence.layout import Layout
from fourworld._audit.evidence.ranks import p_value
from fourworld._audit.evidence.signals import LOG_PROBS, WEIGHTS
from tests.audit.planted import Physics, Planted, edited, passage, works


def models(planted, count, trained=None, **changes):
    layout = Layout(planted.manifest, planted.manifest.claimed)
    return [
        without_shadows(planted.stored(trained or {}, **changes), layout, [LOG_PROBS, WEIGHTS], None)
        for _ in range(count)
    ]


def exposures(*arguments, **changes):
    """(models, claims)."""
    return np.array(list(map(exposure_p_values, models(*arguments, **changes))))


def assert_at_most(flags, alpha):
    """One model's decisions share its controls, so the error is taken over models."""
    rates = np.mean(flags, axis=1)
    assert rates.mean() - 3 * rates.std(ddof=1) / np.sqrt(len(rates)) <= alpha


def test_a_p_value_is_the_largest_rank_and_counts_ties_against_the_claim():
    assert p_value([9, 3, 0], [[1, 2, 3]]).tolist() == [1 / 4, 2 / 4, 1]
    assert p_value(9, [[1, 2, 3], [1] * 99]) == 1 / 4 and p_value(9, [[1, 2, 3], []]) == 1


@pytest.mark.parametrize(("alpha", "claims"), [(0.05, 40), (0.01, 100), (0.001, 500)])
def test_exposure_holds_its_level_and_has_power(alpha, claims):
    """With 1/α controls, a rank without its +1 would err twice as often as α."""
    rng = np.random.default_rng(0)
    planted = Planted(rng, works(rng, claims, 16), works(rng, round(1 / alpha), 16), alpha=alpha)
    p_values = exposures(planted, 100)
    assert_at_most(p_values <= alpha, alpha)
    assert (p_values <= alpha).mean() > alpha / 2 and p_values.min() == 1 / (1 + round(1 / alpha))
    assert (exposures(planted, 12, planted.members(range(claims)), effect=8) <= alpha).mean() > 0.8


@pytest.mark.parametrize(("passages", "tokens"), [(1, 14), (12, 40)])
def test_a_claim_of_another_length_than_the_controls_keeps_the_level(passages, tokens):
    rng = np.random.default_rng(1)
    controls = [*works(rng, 60, 20), *works(rng, 60, 40), *works(rng, 30, 40, passages=3)]
    planted = Planted(rng, works(rng, 30, tokens, passages), controls)
    assert_at_most(exposures(planted, 40) <= 0.05, 0.05)
    assert (exposures(planted, 3, planted.members(range(30)), effect=1.5) <= 0.05).mean() > 0.8


def test_a_long_work_gains_power_from_long_controls_alone():
    rng, physics = np.random.default_rng(2), Physics(effect=0.3, of_works=0.02)
    claims, short = works(rng, 30, passages=8), works(rng, 300, 14)

    def power(controls):
        planted = Planted(rng, claims, controls, physics=physics)
        return (exposures(planted, 20, planted.members(range(30))) <= 0.05).mean()

    assert power(short) < 0.4 and power([*short, *works(rng, 100, passages=8)]) > 0.9


@pytest.fixture(scope="module")
def body():
    """Works of several passages, all of which one shift lifts: their passages are not exchangeable."""
    rng = np.random.default_rng(3)
    return Planted(rng, works(rng, 40, 14, 3), works(rng, 40, 14, 3), physics=Physics(effect=2, of_works=0.3))


def test_the_collection_holds_its_level_and_has_power(body):
    p_values = np.array([collection(p, 40, 0.05).p_value for p in exposures(body, 300)])
    for alpha in (0.05, 0.01):
        assert (p_values <= alpha).sum() <= binom.ppf(0.999, len(p_values), alpha)
    assert (p_values <= 0.05).sum() >= binom.ppf(0.001, len(p_values), 0.05)
    found = [collection(p, 40, 0.001) for p in exposures(body, 20, body.members(range(30)))]
    assert np.mean([one.found for one in found]) >= 0.9 and min(one.p_value for one in found) < 1 / 41


def test_the_collection_allows_for_the_controls_that_the_works_share():
    """Ranks that were taken as independent would err several times as often."""
    scores = np.random.default_rng(4).standard_t(3, (5000, 40))
    p_values = np.array([collection(p_value(row[:20], [row[20:]]), 20, 0.001).p_value for row in scores])
    for alpha in (0.05, 0.01, 0.001):
        low, high = binom.interval(0.999, len(scores), alpha)
        assert low <= (p_values <= alpha).sum() <= high


def test_works_that_one_cause_lifts_together_are_counted_with_care():
    """Each work's p-value is uniform, and all share most of their noise."""
    rng = np.random.default_rng(10)
    scores = norm.sf(0.95 * rng.normal(size=(1000, 1)) + np.sqrt(1 - 0.95**2) * rng.normal(size=(1000, 30)))
    each = np.ceil(100 * scores) / 100
    naive, careful = ([collection(p, 99, 0.05, like_controls=like).found for p in each] for like in (True, False))
    assert sum(careful) <= binom.ppf(0.999, len(each), 0.05) < sum(naive)
    each[:, :20] = 0.01
    bounds = np.array([collection(p, 99, 0.05, like_controls=False).at_least for p in each])
    assert (bounds > 20).sum() <= binom.ppf(0.999, len(each), 0.05) and bounds.min() >= 17


@pytest.mark.parametrize("members", [5, 30])
def test_at_least_covers_the_true_number(body, members):
    bounds = np.array([collection(p, 40, 0.05).at_least for p in exposures(body, 100, body.members(range(members)))])
    assert (bounds > members).sum() <= binom.ppf(0.999, len(bounds), 0.05)
    assert members < 30 or np.median(bounds) >= members / 2

    # With few controls, the ranks of the other works rise and fall together.
    scores = np.random.default_rng(members).standard_t(3, (1000, members + 50))
    scores[:, :members] += 100
    bounds = np.array([collection(p_value(row[:-10], [row[-10:]]), 10, 0.05).at_least for row in scores])
    assert (bounds > members).sum() <= binom.ppf(0.999, len(bounds), 0.05)


def test_the_list_holds_its_false_discovery_rate_and_has_power():
    rng, members = np.random.default_rng(5), 20
    planted = Planted(rng, works(rng, 60, 20), works(rng, 200, 20), physics=Physics(effect=2))
    listed = false_discovery_control(exposures(planted, 100, planted.members(range(members))), axis=1) <= 0.1
    assert_at_most(listed[:, members:].sum(axis=1, keepdims=True) / listed.sum(axis=1, keepdims=True).clip(1), 0.1)
    assert listed[:, :members].mean() > 0.8
    # With no member, every list is wholly wrong. Among few controls, some claim nearly always ranks first.
    few = exposures(Planted(rng, works(rng, 60, 20), works(rng, 20, 20)), 100)
    assert_at_most((false_discovery_control(few, axis=1) <= 0.1).any(axis=1, keepdims=True), 0.1)

    result = planted.result(planted.members(range(members)))
    p_values, q_values = ([getattr(one.exposure, name) for one in result.claims] for name in ("p_value", "q_value"))
    assert q_values == false_discovery_control(p_values).tolist() and result.collection.found
    assert 5 <= result.collection.at_least <= members and result.collection.works == 60


VERSIONS = {
    "edited": lambda rng, work: edited(rng, work, 6),
    "an excerpt": lambda rng, work: (work[0][12:],),
    "longer": lambda rng, work: (passage(rng, 12) + work[0][:-2],),
    "reworded": lambda rng, work: works(rng, 1, 48)[0],
}


@pytest.mark.parametrize("kind", VERSIONS)
def test_a_named_version_is_wrongly_excluded_or_favoured_at_most_at_alpha(kind):
    rng, count = np.random.default_rng(6), 30
    claims = works(rng, count, 48)
    versions = [VERSIONS[kind](rng, claim) for claim in claims]
    planted = Planted(rng, claims, works(rng, 100, 48), versions, alpha=0.01)

    def rejected(trained, effect):
        """(2, models, pairs): whether "only the version" is, and whether "only the claim" is."""
        return np.stack([Group(one).p_values.versions for one in models(planted, 10, trained, effect=effect)], axis=1)

    for effect in (0, 0.5, 2, 6):
        of_version, of_claim = rejected(dict(enumerate(versions)), effect), rejected(dict(enumerate(claims)), effect)
        for alpha in (0.05, 0.01):
            assert_at_most(of_version[0] <= alpha, alpha)
            assert_at_most(of_claim[1] <= alpha, alpha)
    assert of_claim.min() == 1 / 101
    assert (of_claim[0] <= 0.05).mean() > 0.75 and (of_version[1] <= 0.05).mean() > 0.75


def test_claims_on_a_subject_that_was_trained_on_are_not_found_with_controls_from_anywhere():
    rng, physics = np.random.default_rng(7), Physics(of_subject=1.5)
    claims = works(rng, 60, subject=1)
    elsewhere = Planted(rng, claims, works(rng, 200), physics=physics)
    assert (exposures(elsewhere, 1) <= 0.05).mean() > 0.5  # what ranks alone would find
    result = elsewhere.result({})
    assert {claim.verdict for claim in result.claims} == {Verdict.ABSTAIN} and result.controls.told_apart
    assert all(claim.exposure.p_value is None for claim in result.claims) and result.collection.p_value is None

    for controls in (works(rng, 200, subject=1), [*works(rng, 200), *works(rng, 100, subject=1)]):
        planted = Planted(rng, claims, controls, physics=physics)
        found = np.array([[claim.exposure.found for claim in planted.result({}).claims] for _ in range(6)])
        assert_at_most(found, 0.05)
        assert np.mean([claim.exposure.found for claim in planted.result(planted.members(range(60))).claims]) > 0.5


def wrongly_excluded(claims, versions, trained, physics):
    rng = np.random.default_rng(11)
    planted = Planted(rng, claims, works(rng, 100), versions, physics=physics)
    return np.array([Group(one).p_values.versions[0] <= 0.05 for one in models(planted, 10, dict(enumerate(trained)))])


def test_a_header_that_the_versions_share_excludes_none_of_them():
    """Other texts taught it, so training on one version lifts it no further."""

    class Saturated(Physics):
        def _taught(self, query, passages):
            return super()._taught(query, passages) * ~np.isin(query[1:], header)

    claims, header = works(np.random.default_rng(12), 30), tuple(range(3900, 3912))
    versions = [(header + claim[0],) for claim in claims]
    assert_at_most(wrongly_excluded(claims, versions, versions, Saturated(effect=2)), 0.05)


def test_a_longer_version_whose_end_the_trainer_cut_off_is_not_excluded():
    rng = np.random.default_rng(13)
    claims = works(rng, 30)
    versions = [(claim[0] + passage(rng, 20),) for claim in claims]
    cut = [(version[0][:42],) for version in versions]
    assert_at_most(wrongly_excluded(claims, versions, cut, Physics(effect=2)), 0.05)


def test_the_guesser_seldom_tells_like_texts_apart_whatever_their_lengths():
    rng = np.random.default_rng(8)

    def guess(subject):
        claims, controls = ([passage(rng, size, one) for _ in range(15)] for size, one in ((90, subject), (30, 0)))
        return Guess.of(claims, np.ones(15, bool), controls, 0.05).tells_apart

    assert sum(guess(0) for _ in range(20)) <= binom.ppf(0.999, 20, 0.05) and guess(1)


def test_what_needs_shadows_is_null_and_no_p_value_depends_on_alpha():
    rng = np.random.default_rng(9)
    claims = works(rng, 8)
    planted = Planted(rng, claims, works(rng, 99), [edited(rng, claims[0], 8)], physics=Physics(effect=3))
    stored = planted.stored(planted.members(range(4)))
    result, other = (analyse_stored(stored, alpha, "") for alpha in (0.05, 0.2))
    assert [claim.exposure.p_value for claim in result.claims] == [claim.exposure.p_value for claim in other.claims]
    assert result.collection.p_value == other.collection.p_value and result.pooled is None and not result.arms
    assert [claim.verdict for claim in result.claims[:4]] == [Verdict.RECORD_OR_RELATIVE] * 4
    assert result.claims[0].versions("excluded") == ["version"]
    assert Verdict.NO_EVIDENCE not in {claim.verdict for claim in result.claims}
    for claim in result.claims:
        assert (claim.p_value, claim.holm_p_value, claim.verbatim_at_least, claim.evidence.rates) == (None,) * 4
        assert list(claim.evidence.p_values) == ["H00"]
    too_strict = analyse_stored(stored, 0.001, "")
    assert too_strict.claims[0].exposure.p_value is None
    assert "only 99 controls, and α = 0.001 takes 999" in too_strict.warnings[-1].message
