def midrange(near):
    return (near.targets.min(axis=1) + near.targets.max(axis=1)) / 2


def knnlab_register(registry):
    registry.aggregator(midrange, task="regression")
