data: {path: train.csv, target: grade, drop: [price]}
distance: [manhattan, cosine]
aggregator: distance_weighted
k: 3
