"""The built-in plugins. They use only what `knnlab` exports, as any other package would."""

from knnlab import Registry
from knnlab_builtins import (
    adjusters,
    aggregators,
    distances,
    encoders,
    loaders,
    local_linear,
    scorers,
    splitters,
    transforms,
)


def knnlab_register(registry: Registry) -> None:
    for module in (
        loaders,
        splitters,
        encoders,
        adjusters,
        transforms,
        distances,
        aggregators,
        local_linear,
        scorers,
    ):
        module.knnlab_register(registry)
