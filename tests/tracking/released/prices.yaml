data: {path: train.csv, target: price, drop: [grade]}
plugins: [mine.py]
transform: [none, learned_weights]
aggregator: midrange
k: 2..4
