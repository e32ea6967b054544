"""The parameters that several commands take."""

from typing import Annotated

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
TrackingUri = Annotated[
    str | None, Option(metavar="URI", help="Default: MLFLOW_TRACKING_URI, else ./mlflow.db.")
]
Loader = Annotated[
    str | None, Option(metavar="YAML", help="How to read the table, as in '{xlsx: {sheet: New}}'.")
]
ModelName = Annotated[
    str, Argument(help="A spec (its latest winner), a run's ID, an MLflow model URI or a folder.")
]
