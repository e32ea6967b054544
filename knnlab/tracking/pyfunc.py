"""A knnlab model as an MLflow pyfunc model. Saved models name this module, so it cannot move."""

import json
import warnings
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import Model as Manifest
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

from knnlab import __version__
from knnlab.errors import UserError
from knnlab.model import saved
from knnlab.model.model import Model

_NUMERICS = "numpy", "numba", "pandas", "pyarrow"


class RequestError(MlflowException, UserError):
    """A mistake in the rows to predict. MLflow's server passes on only its own errors' text."""


class Predictor:
    """What `mlflow.pyfunc.load_model` wraps."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> Any:
        """The predictions, or `Model.predict_frame` given `details` or an `interval`."""
        params = params or {}
        try:
            if params.get("details") or params.get("interval"):
                return self.model.predict_frame(data, params.get("interval") or None)
            return self.model.predict(data)
        except UserError as error:
            raise RequestError.invalid_parameter_value(str(error)) from None

    def get_raw_model(self) -> Model:
        return self.model


def _load_pyfunc(path: str) -> Predictor:
    return Predictor(saved.open_model(Model, Path(path)))


def save(model: Model, folder: Path, manifest: Manifest) -> None:
    """Write `model` as an MLflow model at `folder`."""
    with warnings.catch_warnings(), TemporaryDirectory() as scratch:
        warnings.filterwarnings("ignore", ".*input example")
        empty = Path(scratch, "knnlab")  # filled afterwards, since MLflow would copy the files
        empty.mkdir()
        mlflow.pyfunc.save_model(
            folder,
            loader_module=__name__,
            data_path=str(empty),
            mlflow_model=manifest,
            signature=_signature(model),
            pip_requirements=_requirements(model),
        )
    model.save(folder / "data" / empty.name)


def _signature(model: Model) -> ModelSignature:
    """Inputs take any type: knnlab types them as in training, where MLflow would refuse 215."""
    inputs = Schema([ColSpec(AnyType(), name) for name in model.features])
    params = [ParamSpec("details", "boolean", False)]
    if model.task == "regression":
        output = "datetime" if model.train.target.kind == "date" else "double"
        params.append(ParamSpec("interval", "double", 0.0))
    else:
        kinds = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
        output = kinds.get(model.classes.dtype.kind, "string")
    return ModelSignature(inputs, Schema([ColSpec(output, "prediction")]), ParamSchema(params))


def _requirements(model: Model) -> list[str]:
    pins = {f"knnlab=={__version__}", *model.recipe.packages}
    return [*map(_from_origin, sorted(pins)), *(f"{p}=={metadata.version(p)}" for p in _NUMERICS)]


def _from_origin(pin: str) -> str:
    """A package from no index must not be sought in one, where anyone may take its name."""
    name = pin.partition("==")[0]
    if not (text := metadata.distribution(name).read_text("direct_url.json")):
        return pin
    origin = json.loads(text)
    url = origin["url"]
    if control := origin.get("vcs_info"):
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    if inside := origin.get("subdirectory"):
        url += f"#subdirectory={inside}"
    return f"{name} @ {url}"
