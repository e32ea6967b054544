def hassanat(a, b):
    """A distance to which no column adds as much as 1, so that one outlier cannot rule it."""
    total = 0.0
    for i in range(len(a)):
        low, high = min(a[i], b[i]), max(a[i], b[i])
        total += (high - low) / (1 + high - min(low, 0.0))
    return total


def knnlab_register(registry):
    registry.distance(hassanat)
