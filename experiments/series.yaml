# Classify series by their nearest neighbour. Dynamic time warping lines up pulses that start at
# different times. `window` is how far it may shift a point, as a share of the length.
plugins: [generated.py]
data:
  loader: pulses
  path: train
  test: test
  target: shape
distance: [euclidean, {dtw: {window: [0.1, 1]}}]
k: 1
split: leave_one_out
