# Judge embeddings by their neighbours. For your own, remove `plugins` and `loader`, and name the
# files side by side: `path: {embedding: x.npy, topic: y.npy}`.
plugins: [generated.py]
data:
  loader: topics
  path: train
  test: test
  target: topic
distance: [cosine, euclidean]
aggregator:
  - majority_vote
  - distance_weighted: {kernel: softmax, temperature: [0.07, 0.3]}
k: [1, 10, 20, 100, 200]
scorers: [accuracy, {top_k_accuracy: {top: 3}}]
