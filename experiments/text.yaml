# Route messages by their text. Runs of characters survive typing mistakes better than words do.
plugins: [generated.py]
data:
  loader: messages
  path: train
  test: test
  target: intent
  types: {message: text}
encode:
  text: {tfidf: {analyzer: [char_wb, word], components: 64}}
distance: cosine
aggregator: distance_weighted
k: [1, 3, 10, 30, 100]
scorers: [accuracy, f1]
