import numpy as np
import pytest
from harness import sweep, table
from knnlab_builtins import scorers
from sklearn import metrics

from knnlab import UserError

TWO = "no", "yes"


def probabilities(classes, seed, rows=200):
    """True classes, and probabilities that tie often, as votes do."""
    random = np.random.default_rng(seed)
    votes = random.multinomial(7, np.full(classes, 1 / classes), rows)
    return random.integers(classes, size=rows), votes / 7


@pytest.mark.parametrize("name", ["precision", "recall", "f1"])
def test_two_classes_score_the_positive_one_unless_told_otherwise(name):
    truth, predicted = np.random.default_rng(0).binomial(1, 0.2, (2, 99))
    ours, theirs = getattr(scorers, name), getattr(metrics, f"{name}_score")
    for code in 0, 1:
        expected = pytest.approx(theirs(truth, predicted, pos_label=code))
        assert ours(truth, predicted, TWO, code) == expected
        assert ours(truth, predicted, TWO, 1 - code, positive=TWO[code]) == expected
    macro = pytest.approx(theirs(truth, predicted, average="macro"))
    assert ours(truth, predicted, TWO, 1, average="macro") == macro
    assert ours(truth, predicted, (*TWO, "absent"), None) == macro
    with pytest.raises(UserError, match="only one"):
        ours(truth, predicted, TWO, 1, positive="no", average="macro")


def test_recall_in_a_sweep_is_that_of_the_rare_class():
    train = table([0, 1, 2, 3, 10], ["well"] * 4 + ["ill"])
    test = table([0] * 7 + [10] * 3 + [1] * 90, ["ill"] * 10 + ["well"] * 90)
    wanted = ["recall", {"cost": {"miss": 10}}]
    best = sweep(train, test=test, k=1, split="none", scorers=wanted).best
    assert best.test == pytest.approx({"recall": 0.3, "cost": 0.7})


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_is_scikit_learns(seed):
    truth, predicted = probabilities(2, seed)
    for code in 0, 1:
        theirs = metrics.average_precision_score(truth == code, predicted[:, code])
        assert scorers.average_precision(truth, predicted, code) == pytest.approx(theirs)
    assert np.isnan(scorers.average_precision(truth * 0, predicted, 1))
    truth, predicted = probabilities(4, seed)
    theirs = metrics.average_precision_score(truth, predicted)
    assert scorers.average_precision(truth, predicted, None) == pytest.approx(theirs)


def test_cost_prices_the_confusion_matrix():
    truth, predicted = np.random.default_rng(0).binomial(1, 0.3, (2, 99))
    total = np.sum(metrics.confusion_matrix(truth, predicted) * [[0, 2], [10, 0]])
    assert scorers.cost(truth, predicted, 1, miss=10, false_alarm=2) == pytest.approx(total / 99)
    with pytest.raises(UserError, match="two classes"):
        scorers.cost(truth, predicted, None)


@pytest.mark.parametrize("classes", [2, 3, 40])
def test_losses_by_row_average_to_scikit_learns(classes):
    truth, predicted = probabilities(classes, 0, rows=600)
    assert scorers.log_loss(truth, predicted).mean() == pytest.approx(
        metrics.log_loss(truth, predicted)
    )
    assert scorers.brier(truth, predicted).mean() == pytest.approx(
        metrics.brier_score_loss(truth, predicted)
    )


@pytest.mark.parametrize("scorer", [scorers.log_loss, scorers.brier, scorers.top_k_accuracy])
def test_a_rows_score_does_not_depend_on_its_batch(scorer):
    truth, predicted = probabilities(40, 0)
    alone = [scorer(truth[[row]], predicted[[row]])[0] for row in range(len(truth))]
    assert scorer(truth, np.asfortranarray(predicted)).tolist() == alone


@pytest.mark.parametrize("top", [1, 3])
def test_top_k_accuracy_without_ties_is_scikit_learns(top):
    random = np.random.default_rng(0)
    truth, predicted = random.integers(6, size=200), random.dirichlet(np.ones(6), 200)
    theirs = metrics.top_k_accuracy_score(truth, predicted, k=top)
    assert scorers.top_k_accuracy(truth, predicted, top=top).mean() == pytest.approx(theirs)


def test_tied_classes_share_the_last_places_and_one_without_votes_has_none():
    predicted = np.tile([0.5, 0.25, 0.25, 0], (4, 1))
    assert scorers.top_k_accuracy(np.arange(4), predicted, top=2).tolist() == [1, 0.5, 0.5, 0]
    assert scorers.top_k_accuracy(np.arange(4), predicted, top=4).tolist() == [1, 1, 1, 0]


def test_accuracy_within_goes_by_the_true_values_size():
    truth, predicted = np.array([-10, 10, 0, 0]), np.array([-11, 12, 0, 0.001])
    assert scorers.accuracy_within(truth, predicted, tolerance=0.15) == 0.5


def test_two_uses_of_a_scorer_are_told_apart_by_their_options():
    wanted = ["mae", {"accuracy_within": {"tolerance": [0.1, 0.5]}}]
    best = sweep(table(range(20), np.arange(20) / 3), scorers=wanted).best
    assert list(best.cv) == [
        "mae",
        "accuracy_within(tolerance=0.1)",
        "accuracy_within(tolerance=0.5)",
    ]
