"""What a study compares, and the one score that each contender gets from a sweep."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from knnlab.notices import notice
from knnlab.pipeline.config import words_for
from knnlab.plugins.plugin import Step
from knnlab.tune import expected
from knnlab.tune.baseline import tempered
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow
from knnlab.tune.result import Result

Labels = Mapping[str, str]  # a `config`, such as {"distance": "cosine"} or {"baseline": "linear"}
Choices = Mapping[str, Step]  # as `Config.choices`
Scores = dict[frozenset[tuple[str, str]], float]  # by the items of a contender's labels


@dataclass(frozen=True, eq=False)
class Contender:
    """A configuration, a baseline, or the winner that each table makes from its candidates."""

    name: str
    config: Labels

    def score_in(self, scores: Scores) -> float:
        """A table without categories, say, has one score for every encoder of categories."""
        items = set(self.config.items())
        return next((score for own, score in scores.items() if own <= items), math.nan)


def contenders(plans: Sequence[Plan]) -> list[Contender]:
    configs: list[Choices] = [{}]
    for plan in plans:
        configs = _joined(configs, [config.choices for config in plan.grid])
    labels = [{key: step.label for key, step in choices.items()} for choices in configs]
    found = list(map(Contender, _names(configs, plans[0]), labels))
    if plans[0].refines:
        found.append(_refined(plans[0]))
    for step in plans[0].baselines:
        found.append(Contender(f"{step.label} (baseline)", {"baseline": step.label}))
    return found


def scores_of(result: Result) -> Scores:
    """The test table's score where it had no say in the choice of k, or else the expected one."""
    plan, found = result.plan, []
    for row in result.leaderboard:
        if row.result.index == len(plan.grid):
            found.append((_refined(plan).config, _score(plan, row, result.estimate)))
        else:
            found.append((row.config, _score(plan, row, _expected_alone(result, row))))
    for row in result.learners:
        found.append((row.config, _score(plan, row, expected.unchosen(plan, row))))
    return {frozenset(config.items()): score for config, score in found}


def _expected_alone(result: Result, row: LeaderboardRow) -> expected.Expected:
    """What a sweep of that configuration alone would expect."""
    estimate = expected.of_choice(result.plan, [row.result], row)
    if result.baseline is None or len(row.result.ks) == 1:
        return estimate
    return tempered(result.plan, result.baseline, row, estimate, is_luck=False)


def _score(plan: Plan, row: LeaderboardRow, estimate: expected.Expected) -> float:
    if plan.test is not None and plan.part == "cv":
        return row.of("test", plan.scorer)
    if math.isnan(estimate.scores[0]):
        notice("Too few rows are held out to allow for the choice of k, so scores are optimistic.")
        return row.score
    return float(estimate.scores[0])


def _joined(ours: Iterable[Choices], theirs: Sequence[Choices]) -> list[Choices]:
    """Merge each pair of configurations that agree on the keys which both have."""
    return [
        {**one, **other}
        for one in ours
        for other in theirs
        if all(one.get(key, step).label == step.label for key, step in other.items())
    ]


def _names(configs: Sequence[Choices], plan: Plan) -> list[str]:
    """Name each configuration by the choices that vary."""
    keys = [key for key in configs[0] if len({config[key].label for config in configs}) > 1]
    if "encode.numeric" in keys and not plan.spec.encode.numeric:
        keys.remove("encode.numeric")  # each distance brought its own
    keys = keys or ["distance", "aggregator"]
    names = [" ".join(words_for(config, keys)) or f"no {' or '.join(keys)}" for config in configs]
    if len(set(names)) < len(names):
        return [" ".join(f"{key}={config[key].label}" for key in keys) for config in configs]
    return names


def _refined(plan: Plan) -> Contender:
    spec = plan.spec
    config: dict[str, str] = {"select": spec.select}
    words = ["blend" if spec.select == "blend" else "winner"]
    if spec.calibrate:
        config["calibrate"] = "true"
        words.append("calibrated")
    if plan.threshold is not None:
        config["threshold"] = str(getattr(plan.threshold, "label", plan.threshold))
        words.append(f"threshold {config['threshold']}")
    return Contender(", ".join(words), config)
