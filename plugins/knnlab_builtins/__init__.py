"""The built-in plugins. They use only what `knnlab` exports, as any other package would."""

from knnlab import Registry
from knnlab_builtins import (
    adjusters,
    aggregators,
    baselines,
    distances,
    encoders,
    kriging,
    learned_space,
    loaders,
    local_linear,
    scorers,
    splitters,
    text,
    transforms,
)


def knnlab_register(registry: Registry) -> None:
    for module in (
        loaders,
        splitters,
        encoders,
        text,
        adjusters,
        transforms,
        learned_space,
        distances,
        aggregators,
        local_linear,
        kriging,
        scorers,
        baselines,
    ):
        module.knnlab_register(registry)
