"""The files that a sweep leaves: the winner's model, the report, the results and the spec."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from knnlab.errors import UserError
from knnlab.io.write import whole_file, write_csv
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result

MODEL, REPORT, RESULTS, SPEC = "model", "report.html", "results.csv", "spec.yaml"


def check_folder(plan: Plan, folder: Path) -> None:
    """Before any work, make sure that the files can be written and replace none of the inputs."""
    document, data = plan.experiment.document, plan.spec.data
    inputs = [document.path] if document.path else []
    for files in filter(None, (data.path, data.test)):
        names = files.values() if isinstance(files, dict) else [files]
        inputs += [document.folder / Path(name).expanduser() for name in names]
    for name in REPORT, RESULTS, SPEC:
        if (folder / name).resolve() in [path.resolve() for path in inputs]:
            raise UserError(f"{folder / name} is an input of this run. Give another output folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {folder}: {error.strerror}.") from None
    if not os.access(folder, os.W_OK):
        raise UserError(f"cannot write to {folder}: it is read-only.")


def write_outputs(result: Result, folder: Path, stays: bool) -> None:
    """If the folder `stays` where it is, the spec's paths are made to lead from there."""
    import pyarrow as pa

    from knnlab.report.page import render

    plan, spec = result.plan, result.plan.resolved()
    if stays:
        source = plan.experiment.document.folder
        spec["plugins"] = _moved(spec["plugins"], source, folder)
        for key in spec["data"].keys() & {"path", "test"}:
            spec["data"][key] = _moved(spec["data"][key], source, folder)
    with whole_file(folder / SPEC) as file:
        file.write(plan.to_yaml(spec).encode())
    with whole_file(folder / RESULTS) as file:
        write_csv(pa.Table.from_pandas(result.to_frame(), preserve_index=False), file)
    result.model.save(folder / MODEL)
    with whole_file(folder / REPORT) as file:
        file.write(render(result).encode())


def _moved(paths: Any, source: Path, folder: Path) -> Any:
    """The same files, seen from `folder` instead of `source`."""
    if isinstance(paths, dict):
        return {name: _moved(path, source, folder) for name, path in paths.items()}
    if isinstance(paths, list):
        return [_moved(path, source, folder) for path in paths]
    if Path(paths).expanduser().is_absolute():
        return paths
    path = (source / paths).resolve()
    with suppress(ValueError):  # on another drive
        path = Path(os.path.relpath(path, folder.resolve()))
    return path.as_posix()
