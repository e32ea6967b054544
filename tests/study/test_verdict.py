"""The statistics, against their textbook formulas."""

import itertools

import numpy as np
import pytest
from scipy.stats import chi2, wilcoxon

from knnlab.study.verdict import holm, judge


def plain_ranks(row):
    return np.array([(row > x).sum() + ((row == x).sum() + 1) / 2 for x in row])


def plain_friedman(merits):
    ranks = np.array([plain_ranks(row) for row in merits])
    tables, count = ranks.shape
    centred = ranks - (count + 1) / 2
    statistic = (count - 1) * np.square(centred.sum(axis=0)).sum() / np.square(centred).sum()
    return chi2.sf(statistic, count - 1) if tables > 1 else None


def plain_wilcoxon(gaps):
    """Try every way to give the differences their signs."""
    gaps = gaps[gaps != 0]
    ranks = plain_ranks(-np.abs(gaps))
    sums = np.array(list(itertools.product([-1, 1], repeat=len(gaps)))) @ ranks
    return np.mean(np.abs(sums) >= abs(np.sign(gaps) @ ranks))


def plain_holm(ps):
    rising = sorted(ps)
    steps = [min((len(ps) - place) * p, 1) for place, p in enumerate(rising)]
    return [max(steps[: rising.index(p) + 1]) for p in ps]


@pytest.mark.parametrize("seed", range(8))
def test_ranks_and_tests_equal_their_formulas(seed):
    random = np.random.default_rng(seed)
    merits = random.normal(size=(random.integers(3, 10), random.integers(3, 6)))
    merits += np.arange(merits.shape[1])
    if seed % 2:
        merits = merits.round()  # many ties
    verdict = judge(merits)
    assert verdict.mean_ranks == pytest.approx(np.mean(list(map(plain_ranks, merits)), axis=0))
    assert verdict.friedman_p == pytest.approx(plain_friedman(merits))
    gaps = [merits[:, pair.a] - merits[:, pair.b] for pair in verdict.pairs]
    expected = plain_holm(list(map(plain_wilcoxon, gaps)))
    assert [pair.p for pair in verdict.pairs] == pytest.approx(expected)
    assert [pair.wins for pair in verdict.pairs] == [(gap > 0).sum() for gap in gaps]


@pytest.mark.parametrize("tables", [7, 13, 14, 60])
def test_a_pair_with_ties_gets_scipys_own_p(tables):
    merits = np.random.default_rng(tables).normal([0, 0.5], size=(tables, 2)).round()
    assert judge(merits).pairs[0].p == pytest.approx(wilcoxon(*merits.T).pvalue)


def test_holm_never_lets_a_larger_p_fall_below_a_smaller():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_for_two_contenders_friedmans_test_is_the_sign_test():
    merits = np.array([[1, 0]] * 7 + [[0, 1], [1, 1]], float)
    verdict = judge(merits)
    assert verdict.friedman_p == pytest.approx(2 * (1 + 8) / 2**8)
    assert verdict.record(0) == (7, 1, 1)


@pytest.mark.parametrize("count", [2, 3, 4, 7])
def test_the_tables_needed_are_the_fewest_on_which_a_clean_sweep_counts(count):
    def clean_sweep(tables):
        return judge(np.outer(np.arange(1, tables + 1), np.arange(count)).astype(float))

    needed = clean_sweep(2).tables_needed
    enough, too_few = clean_sweep(needed), clean_sweep(needed - 1)
    assert enough.can_tell
    assert max(pair.p for pair in enough.pairs) < 0.05
    assert not too_few.can_tell
    assert min(pair.p for pair in too_few.pairs) >= 0.05


def test_scores_that_differ_only_by_rounding_tie():
    verdict = judge(np.array([[0.1 + 0.2, 0.3, 0.3]] * 9))
    assert verdict.mean_ranks.tolist() == [2, 2, 2]
    assert [verdict.friedman_p, *(pair.p for pair in verdict.pairs)] == [1, 1, 1, 1]


def test_a_failure_ranks_last_and_two_failures_tie():
    verdict = judge(np.array([[np.nan, -5, np.nan], [3, 2, 1]]))
    assert verdict.ranks.tolist() == [[2.5, 1, 2.5], [1, 2, 3]]
    assert all(0 < pair.p <= 1 for pair in verdict.pairs)


def test_a_group_holds_only_those_that_are_not_told_apart():
    noise = np.random.default_rng(0).normal(size=(30, 5))
    verdict = judge(noise + np.array([0, 10, 10.1, 20, 20.1]))
    groups = [{verdict.order[row] for row in group} for group in verdict.groups()]
    assert groups == [{3, 4}, {1, 2}, {0}]
