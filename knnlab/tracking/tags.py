"""The keys of the tags that knnlab sets. Stores hold them, so they never change."""

# On every run.
KEY = "knnlab.key"  # a hash of all that its scores depend on; `--resume` matches on it
DATA = "knnlab.data_hash"
SWEEP = "knnlab.sweep"  # the id of its latest sweep
WINNER = "knnlab.winner"  # whether it won that sweep
ROWS = "knnlab.rows_from"  # the model whose training rows it predicts from
ALONE = "knnlab.alone"  # the options of `knnlab run` that make it the only candidate
ERROR = "knnlab.error"
OWNER = "knnlab.process"  # that wrote it
NAME, COLOUR, NOTE = "mlflow.runName", "mlflow.runColor", "mlflow.note.content"

# On a run that has won any sweep.
WON = "knnlab.won"  # the names of those sweeps, the latest first
WON_ON = "knnlab.won_on"  # when it last did, in UTC
SCORE = "knnlab.score"  # its headline figure, in words
BASIS = "knnlab.basis"  # a hash that is equal where scores can be compared
SETTINGS = "knnlab.settings"  # those of the latest sweep that it won, as JSON

# On a model.
SPEC_PLACE = "knnlab.spec"
SPEC_DIGEST = "knnlab.spec_settings"
WON_AT = "knnlab.crowned"  # in nanoseconds
