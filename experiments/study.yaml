# Is a distance of our own better than the built-in ones, or than a linear model?
plugins: [hassanat.py]
data:
  - {name: iris, loader: sklearn, path: iris, target: target}
  - {name: wine, loader: sklearn, path: wine, target: target}
  - {name: breast_cancer, loader: sklearn, path: breast_cancer, target: target}
  - {name: digits, loader: sklearn, path: digits, target: target}
seed: 0..2
distance: [hassanat, euclidean, manhattan]
k: 1..15
scorers: accuracy
baselines: linear
