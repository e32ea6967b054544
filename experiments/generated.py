"""Loaders that make up the tables of embeddings.yaml, text.yaml and series.yaml."""

import numpy as np

REQUESTS = {
    "lost card": ["I lost my card", "my card was stolen", "I can't find my wallet"],
    "refund": ["I want my money back", "the refund has not come", "can I return a purchase"],
    "transfer": ["my transfer is still pending", "I sent money to the wrong account"],
    "fees": ["why was I charged extra", "what is this fee on my card", "the rate looks wrong"],
}
OPENINGS = ["", "Hello,", "Please help:", "Good morning.", "About my card:", "About my account:"]
ENDINGS = ["", "since Monday", "on holiday", "again", "and I need the money", "thanks"]


def _random(path):
    """Each path, such as `train` or `test`, gives other rows."""
    return np.random.default_rng(list(path.name.encode()))


def topics(path, *, rows: int = 3000):
    """Vectors of 64 numbers. A vector's direction tells its topic, and its length tells nothing."""
    directions = np.random.default_rng(0).normal(size=(20, 64))
    random = _random(path)
    topic = random.integers(20, size=rows)
    vectors = random.normal(directions[topic], 2) * random.lognormal(0, 0.5, (rows, 1))
    return {"embedding": vectors.astype(np.float32), "topic": [f"topic {t + 1}" for t in topic]}


def messages(path, *, rows: int = 600):
    """Messages to a bank, in which one letter in five is left out."""
    random = _random(path)
    intents = random.choice(list(REQUESTS), rows)
    texts = []
    for intent in intents:
        parts = [random.choice(choices) for choices in (OPENINGS, REQUESTS[intent], ENDINGS)]
        texts.append("".join(letter for letter in " ".join(parts) if random.uniform() > 0.2))
    return {"message": texts, "intent": intents}


def pulses(path, *, rows: int = 90):
    """Series of 100 points with one pulse, which starts at any time and has one of three shapes."""
    random = _random(path)
    shapes = random.choice(["flat", "rising", "falling"], rows)
    series = random.normal(0, 0.1, (rows, 100))
    for points, shape in zip(series, shapes, strict=True):
        start, length = random.integers(5, 45), random.integers(20, 50)
        ramp = np.linspace(0, 1, length)
        points[start : start + length] += {"flat": 0.7, "rising": ramp, "falling": 1 - ramp}[shape]
    return {"series": series, "shape": shapes}


def knnlab_register(registry):
    for loader in topics, messages, pulses:
        registry.loader(loader)
