"""Compare contenders over tables: ranks, Friedman's test, and Wilcoxon's with Holm's correction."""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from knnlab.arrays import Array

ALPHA = 0.05
_ENUMERATED = 13  # tables up to which SciPy's test is exact even with ties
_ROUNDING = 1e-12  # scores that differ by less than this share of their size are a tie


@dataclass(frozen=True)
class Pair:
    a: int  # the place of the one with the better mean rank
    b: int
    wins: int  # tables on which `a` is better
    losses: int
    p: float  # after Holm's correction


@dataclass(frozen=True, eq=False)
class Verdict:
    """Contenders are named by their places in the table of scores."""

    ranks: Array  # (tables, contenders), where 1 is the best
    order: list[int]  # by mean rank
    friedman_p: float | None
    pairs: list[Pair]

    @property
    def mean_ranks(self) -> Array:
        return np.asarray(self.ranks.mean(axis=0))

    @property
    def tables_needed(self) -> int:
        """With fewer, even a contender that wins on every table is not told from any other."""
        return math.floor(math.log2(2 * max(len(self.pairs), 1) / ALPHA)) + 1

    @property
    def can_tell(self) -> bool:
        return len(self.order) > 1 and len(self.ranks) >= self.tables_needed

    def record(self, place: int) -> tuple[int, int, int]:
        """A contender's wins, ties and losses against each of the others on each table."""
        gaps = np.delete(self.ranks, place, axis=1) - self.ranks[:, [place]]
        return int((gaps > 0).sum()), int((gaps == 0).sum()), int((gaps < 0).sum())

    def groups(self) -> list[range]:
        """The longest stretches of `order` in which no two contenders are told apart."""
        apart = {(pair.a, pair.b) for pair in self.pairs if pair.p < ALPHA}
        found: list[range] = []
        stop = 0
        for start in range(len(self.order)):
            while stop < len(self.order) and not any(
                (better, self.order[stop]) in apart for better in self.order[start:stop]
            ):
                stop += 1
            if not found or stop > found[-1].stop:
                found.append(range(start, stop))
        return found


def judge(merits: Array) -> Verdict:
    """`merits` is (tables, contenders), and higher is better. A NaN, a failure, ranks last."""
    from scipy.stats import rankdata

    merits = np.array([_with_ties(row) for row in np.where(np.isnan(merits), -np.inf, merits)])
    ranks = rankdata(-merits, axis=1)
    order = np.argsort(ranks.sum(axis=0), kind="stable").tolist()
    places = list(itertools.combinations(order, 2))
    gaps = [_gaps(merits[:, a], merits[:, b]) for a, b in places]
    corrected = holm(np.array([_wilcoxon(_signed_ranks(gap)) for gap in gaps]))
    pairs = [
        Pair(a, b, int((gap > 0).sum()), int((gap < 0).sum()), float(p))
        for (a, b), gap, p in zip(places, gaps, corrected, strict=True)
    ]
    return Verdict(ranks, order, _friedman(ranks), pairs)


def holm(p: Array) -> Array:
    """Holm's step-down correction of several p-values."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return corrected.clip(max=1)


def _with_ties(merits: Array) -> Array:
    """Make equal those that differ only by the order in which their folds were added up."""
    close = np.isclose(merits[:, None], merits, rtol=_ROUNDING, atol=0)
    return np.asarray(merits[close.argmax(axis=1)])


def _gaps(first: Array, second: Array) -> Array:
    """The differences, which are 0 where both failed."""
    return np.subtract(first, second, out=np.zeros(len(first)), where=first != second)


def _signed_ranks(gaps: Array) -> tuple[float, ...]:
    """All that Wilcoxon's test sees of `gaps`. Many pairs share one, and so one test."""
    from scipy.stats import rankdata

    return tuple(sorted(np.sign(gaps) * rankdata(np.abs(gaps))))


@cache
def _wilcoxon(gaps: tuple[float, ...]) -> float:
    from scipy.stats import permutation_test, rankdata, wilcoxon

    signed = np.array([gap for gap in gaps if gap])
    if len(signed) < 2:
        return 1.0
    if len(gaps) > _ENUMERATED or len(np.unique(np.abs(signed))) == len(gaps):
        return float(wilcoxon(gaps).pvalue)
    # With ties, `wilcoxon` makes this same test of every choice of signs, but far more slowly.
    ranks = np.sign(signed) * rankdata(np.abs(signed))
    return float(permutation_test([ranks], np.sum, permutation_type="samples").pvalue)


def _friedman(ranks: Array) -> float | None:
    """For two contenders Friedman's test is the sign test, whose exact p-value is given."""
    from scipy.stats import binomtest, friedmanchisquare

    if min(ranks.shape) < 2:
        return None
    if (ranks == ranks[:, :1]).all():
        return 1.0
    if ranks.shape[1] == 2:
        wins, losses = (ranks == 1).sum(axis=0)
        return float(binomtest(wins, wins + losses).pvalue)
    return float(friedmanchisquare(*ranks.T).pvalue)
