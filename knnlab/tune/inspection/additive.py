"""What the winner's additive model scores without any neighbour."""

import math

from knnlab.pipeline.adjust import logistic
from knnlab.pipeline.predictions import Predictions
from knnlab.tune.cv_result import CVResult
from knnlab.tune.ranking import LeaderboardRow, compare
from knnlab.tune.result import Result
from knnlab.tune.score import score_fold


def additive_alone(result: Result) -> LeaderboardRow | None:
    """Score the adjuster of the heaviest member that has one, as the folds fitted it.

    Leave-one-out keeps no fit that has not seen the row, so it gives no such score.
    """
    plan, recipe = result.plan, result.recipe
    configs = (member.config for member in recipe.members)
    config = next((c for c in configs if c.adjust and not c.adjust.plugin.default), None)
    if config is None or plan.folds[0].leaves_out:
        return None
    scores = []
    for number, fold in enumerate(plan.folds):
        pipeline = plan.fold_cache.pipeline(number, config)
        if pipeline.adjustment is None:
            return None
        totals = pipeline.adjustment.totals(plan.queried(fold), fold.queries)[None]
        if plan.train.labels:
            probabilities = logistic(totals)
            probabilities /= probabilities.sum(axis=2, keepdims=True)
            classes = recipe.classify(probabilities, totals.argmax(axis=2), plan.train.positive)
            predictions = Predictions(classes, probabilities)
        else:
            predictions = Predictions(pipeline.scale.decode(totals) if pipeline.scale else totals)
        scores.append(score_fold(plan, fold, predictions))
    alone = CVResult.of(plan, -1, [0], scores)
    row = compare(plan, alone, "the additive model alone", {}, 0, result.winner)
    return None if math.isnan(row.score) else row
