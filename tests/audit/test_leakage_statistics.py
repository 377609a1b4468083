"""The statistics of `leakage`, on planted truths."""

import numpy as np
import pytest
from scipy.special import expit, ndtri
from scipy.stats import binom

from fourworld._audit.leakage.conclusion import erasure_gate, gate_of, tpr_gate
from fourworld._audit.leakage.erasure import erasure_of
from fourworld._audit.leakage.manifest import Row
from fourworld._audit.leakage.quantiles import fit_quantiles, quantile_score
from fourworld._audit.leakage.risk import risks
from fourworld._audit.leakage.sides import Sides, best_of
from fourworld._audit.metrics.bootstrap import Estimate, Resamples
from fourworld._audit.metrics.epsilon import epsilon_bound, least_epsilon
from fourworld._audit.scores.readers import Subject


def area(values, members):
    return (values[members, None] > values[~members]).mean()


def randomised_response(members, epsilon, rng):
    return (members ^ (rng.random(len(members)) > expit(epsilon))).astype(float)


@pytest.mark.parametrize(("records", "delta", "published"), [(100, 0, 0.702), (100, 1e-4, 0.699), (1000, 1e-4, 0.673)])
def test_75_correct_guesses_of_100_give_the_published_bounds(records, delta, published):
    assert least_epsilon(75, 100, records, delta, 0.05) == pytest.approx(published, abs=1e-3)


@pytest.mark.parametrize("epsilon", [0, 0.5, 2])
def test_one_bound_exceeds_the_epsilon_of_randomised_response_at_nearly_its_level_and_no_more(epsilon):
    """Exactly: the bound rises with the correct guesses, whose number is binomial."""
    responses = binom(200, expit(epsilon))
    first = next(n for n in range(int(responses.mean()), 201) if least_epsilon(n, 200, 200, 0, 0.05) > epsilon)
    assert 0.025 < responses.sf(first - 1) <= 0.05


@pytest.mark.parametrize(("epsilon", "split"), [(0, "coins"), (1, "coins"), (1, "halves"), (1, "four fifths")])
def test_the_best_bound_of_several_attacks_holds_its_level_and_is_near_the_truth(epsilon, split):
    rng, runs, records, bounds = np.random.default_rng(0), 40, 1000, []
    for _ in range(runs):
        count = {"coins": rng.binomial(records, 0.5), "halves": records // 2, "four fifths": 4 * records // 5}[split]
        members = np.arange(records) < count  # listed first, as in a manifest
        response = randomised_response(members, epsilon, rng)
        scores = {"tied": response, "constant": np.zeros(records)}
        scores |= {str(number): response + rng.random(records) for number in range(8)}
        bounds.append(epsilon_bound(scores, members, 0).at_least)
    assert (np.array(bounds) > epsilon).sum() <= binom.ppf(0.99, runs, 0.05)
    assert np.median(bounds) >= (0.3 if split == "four fifths" else 0.6) * epsilon


def test_a_risk_holds_its_rate_across_many_attacks_and_finds_what_any_one_exposes_at_either_end():
    rng, members = np.random.default_rng(0), np.arange(8000) < 4000
    scores = {str(number): rng.normal(size=8000) for number in range(10)} | {"tied": np.zeros(8000)}
    scores["3"][:100] += 6
    scores["7"][100:200] -= 6
    risk, exposed_by = risks(scores, members)
    assert 0.045 < (risk[~members] >= 0.95).mean() <= 0.05
    assert (risk[200:4000] >= 0.95).mean() == pytest.approx(0.05, abs=0.015)  # three standard errors
    assert (risk[:200] >= 0.95).mean() > 0.98 and exposed_by[:100].count("3") > 95 < exposed_by[100:200].count("7")


def test_a_member_that_scores_low_where_members_score_high_is_at_no_risk():
    rng, members = np.random.default_rng(0), np.arange(4000) < 2000
    scores = rng.normal(size=4000) + 2 * members
    risk, _ = risks({"one": scores}, members)
    assert risk[members & (scores < -0.5)].max() < 0.5 and (risk[members] >= 0.95).mean() > 0.55


def strengths(count, auc, attacks, runs):
    """Of the best attack in each run. The first has this AUC, and the others are noise."""
    rng, members = np.random.default_rng(0), np.arange(2 * count) < count
    sides = Sides(members, ~members, Resamples.draw(1, np.arange(2 * count)).targets)
    for _ in range(runs):
        scores = rng.normal(size=(attacks, 2 * count))
        scores[0] += np.sqrt(2) * ndtri(auc) * members
        yield best_of([sides.separation(values, folded=False, rivals=attacks).strength for values in scores])


@pytest.mark.parametrize(("count", "attacks"), [(10, 1), (40, 3)])
def test_picking_the_attack_and_its_direction_shows_a_false_leak_at_no_more_than_the_level(count, attacks):
    runs = 400
    assert sum(one.low > 0.5 for one in strengths(count, 0.5, attacks, runs)) <= binom.ppf(0.99, runs, 0.025)


@pytest.mark.parametrize("auc", [0.25, 0.75])
def test_a_leak_is_found_in_either_direction(auc):
    """The AUC lies 4.7 standard errors from chance, and the test asks for 2.9."""
    assert np.mean([one.low > 0.5 for one in strengths(60, auc, 3, 30)]) >= 0.9


@pytest.mark.parametrize("auc", [0.3, 0.7])
def test_a_model_at_the_limit_passes_at_no_more_than_the_level(auc):
    runs = 150
    gates = [gate_of(0.7, one, Estimate.exact(0.5), (), is_blind=False) for one in strengths(60, auc, 1, runs)]
    assert gates.count("passes") <= binom.ppf(0.99, runs, 0.025)


def test_a_model_at_the_limit_on_tpr_seldom_passes_and_one_far_from_it_is_told():
    rng, members, runs = np.random.default_rng(0), np.arange(600) < 300, 60
    sides = Sides(members, ~members, Resamples.draw(1, np.arange(600)).targets)

    def gate(tpr):
        scores = rng.normal(size=600) + (ndtri(0.99) + ndtri(tpr)) * members
        return tpr_gate(0.2, sides.highest_tpr(-scores, rivals=1), is_in_doubt=False)

    assert [gate(0.2) for _ in range(runs)].count("passes") <= binom.ppf(0.99, runs, 0.025)
    assert (gate(0.01), gate(0.7)) == ("passes", "fails")


def erasures(erased, now, before, runs, damage=0):
    """Two scores, on which the erased records lie so many standard deviations from 199 non-members."""
    rng, members = np.random.default_rng(0), np.arange(erased + 199) < erased
    common = {"subject": Subject(query=0), "member_relatives": (), "baseline": 0.5}
    rows = [Row(id=str(place), member=is_member, family=place, **common) for place, is_member in enumerate(members)]
    for _ in range(runs):
        own, noise = rng.normal(size=(2, 2, len(rows)))
        of_models = own + now * members - damage, own + 0.1 * noise + before * members
        erasure = erasure_of(rows, *(dict(zip("ab", scores, strict=True)) for scores in of_models), 0.05)
        yield erasure_gate(erasure, None, sides_differ=False)


@pytest.mark.parametrize("erased", [1, 20])
def test_a_retrained_model_passes_at_the_stated_rate_and_no_other_does(erased):
    runs = 400
    assert list(erasures(erased, 0, 6, runs)).count("passes") >= binom.ppf(0.01, runs, 0.95)
    for now in (6, -6):  # left alone, and after gradient ascent
        assert set(erasures(erased, now, 6, 10)) == {"fails"}
    assert "passes" not in erasures(erased, 0, 0, 20)  # no trace was there to be removed
    assert "passes" not in erasures(erased, 0, 6, 10, damage=3)


def test_quantile_regression_sees_through_records_that_are_easy_or_hard_and_finds_nothing_where_nothing_is():
    rng, members, clusters = np.random.default_rng(0), np.arange(1200) < 600, np.arange(1200)
    features = rng.normal(size=(1200, 3))
    unseen = 4 * features[:, 0] + rng.normal(size=1200)

    def attacked(scores):
        return quantile_score(scores, fit_quantiles(features, scores, members, clusters))

    lifted = unseen + 1.5 * members
    assert area(lifted, members) < 0.65 and area(attacked(lifted), members) > 0.75
    assert area(attacked(unseen), members) == pytest.approx(0.5, abs=0.05)  # three standard errors
