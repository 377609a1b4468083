"""The finding and the limit of `leakage`, on tables of probabilities with planted leaks."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fourworld
from fourworld._audit.leakage import workflow
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.leakage.summary import summary_of


def margins(labels, lift, rng):
    """A table of two classes with one column. The true class's margin is normal, and `lift` is added to it."""
    right = expit(2 + lift + rng.normal(size=len(labels)))
    return pd.DataFrame({"label": labels, "p_1": np.where(labels == 1, right, 1 - right)})


def planted(lift, count=300):
    rng, labels = np.random.default_rng(0), np.arange(count) % 2
    return {"members": margins(labels, lift, rng), "nonmembers": margins(labels, 0, rng)}


def kinds(result):
    return {warning.kind for warning in result.warnings}


@pytest.fixture
def measure(tmp_path):
    """Without the report, which takes most of the time."""
    settings = {"scores": ["loss"], "fail_above": 0.6, "out": tmp_path / "out"}
    return lambda **arguments: workflow.leakage(LeakageRequest(**settings | arguments))


def test_a_leak_in_reverse_is_as_strong_and_the_files_are_said_to_look_swapped(measure):
    sides = planted(2)
    right = measure(**sides, random_membership=True)
    swapped = measure(members=sides["nonmembers"], nonmembers=sides["members"], random_membership=True)
    assert swapped.failed and summary_of(swapped).finding == "leaks" and swapped.epsilon.at_least > 1
    assert swapped.attacks[0].all_records.auc.value == pytest.approx(1 - right.strength.value)
    assert swapped.strength.value == pytest.approx(right.strength.value) == pytest.approx(0.921, abs=0.03)  # Φ(2/√2)
    assert "swapped" in summary_of(swapped).caveats[0] and not summary_of(right).caveats
    assert swapped.attacks[0].all_records.tpr["0.1"].low > 0.5 and swapped.classes[0].strength.low > 0.8
    assert np.mean([record.risk >= 0.95 for record in swapped.records if record.member]) > 0.4
    lowest = min((record for record in swapped.records if record.member), key=lambda record: record.scores["loss"])
    assert (swapped.most_exposed[0].id, swapped.most_exposed[0].nonmembers_as_high) == (lowest.id, 0)


def test_members_that_leak_in_both_directions_do_not_cancel(measure):
    result = measure(**planted(np.where(np.arange(300) < 150, 4, -4)))
    assert result.failed and result.attacks[0].all_records.auc.value == pytest.approx(0.5, abs=0.01)
    assert result.strength.low > 0.9 and result.attacks[0].all_records.direction == "extreme"
    assert "sides-reversed" not in kinds(result)


def test_one_class_that_leaks_in_reverse_is_found_and_bars_a_pass(measure):
    rng, labels = np.random.default_rng(0), (np.arange(3000) % 30 == 0).astype(int)
    result = measure(members=margins(labels, -1.5 * labels, rng), nonmembers=margins(labels, 0, rng))
    assert result.failed and result.strength.high < 0.6 and result.finding == "leaks"
    assert "class “1” leaks more" in summary_of(result).caveats[-1]


def test_only_a_pass_that_was_shown_exits_0(cli, tmp_path):
    def gate(count):
        options = ["--score", "loss", "--fail-above", 0.6, "--out", tmp_path / "out"]
        for role, table in planted(0, count).items():
            table.to_csv(tmp_path / f"{role}.csv")
            options += [f"--{role}", tmp_path / f"{role}.csv"]
        status, out, _ = cli("leakage", *options)
        return status, " ".join(out.split())

    (few, of_few), (many, of_many) = gate(60), gate(1000)
    assert few == 1 and "no clear pass" in of_few and "over the limit" in of_few
    assert many == 0 and "passes the limit of 0.6" in of_many and "Caution" not in of_many


def test_a_guesser_without_the_model_that_beats_every_attack_leaves_the_finding_open(measure):
    rng, sides = np.random.default_rng(0), {}
    for role, share in (("members", 0.7), ("nonmembers", 0.3)):
        labels = (rng.random(300) < share).astype(int)
        sides[role] = margins(labels, labels, rng)  # one class is easier, and nothing leaks
    result = measure(**sides, fail_above=0.9)
    summary = summary_of(result)
    assert result.failed and summary.finding == "unclear" and "better than every attack" in summary.caveats[-1]


def test_the_same_records_on_both_sides_never_pass(measure):
    table = planted(3, 2000)["members"]
    for members, others in [(table, table), (table, table.sample(900, random_state=0)), (table.round(2),) * 2]:
        result = measure(members=members, nonmembers=others)
        assert result.failed and result.finding == "unclear" and "same records" in summary_of(result).caveats[0]
    with pytest.raises(fourworld.InputError, match="2,000 of its 2,000 records are also members"):
        measure(members=table, nonmembers=table, sample=500)


def test_members_among_the_nonmembers_do_not_dilute_a_leak_even_in_a_sample(measure):
    sides = planted(1, 1000)
    diluted = sides | {"nonmembers": pd.concat([sides["members"], sides["nonmembers"][:300]])}
    for sample in (None, 300):
        assert measure(**diluted, sample=sample).strength.value == pytest.approx(0.76, abs=0.06)  # Φ(1/√2), 3 SE


@pytest.mark.parametrize("digits", [1, 3])
def test_rows_that_are_equal_by_rounding_are_no_copies(measure, digits):
    result = measure(**{role: table.round(digits) for role, table in planted(0, 1000).items()})
    assert not result.failed and kinds(result) == {"records-unseen"}


def test_scores_that_are_all_equal_show_no_pass(measure):
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    result = measure(members=margins(labels, 9, rng), nonmembers=margins(labels, 6, rng), scores=["correctness"])
    assert result.failed and "constant-scores" in kinds(result)
