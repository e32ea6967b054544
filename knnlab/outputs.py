"""The files that a sweep leaves: the winner's model, the report, the results and the spec."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from knnlab.errors import UserError
from knnlab.io.write import whole_file, write_csv
from knnlab.paths import user_path
from knnlab.study.exports import EXPORTS
from knnlab.study.result import Study
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result

MODEL, REPORT, RESULTS, SPEC = "model", "report.html", "results.csv", "spec.yaml"


def check_folder(plan: Plan, folder: Path, *others: str) -> None:
    """Before any work, make sure that the files can be written and replace none of the inputs."""
    for name in REPORT, RESULTS, SPEC, *others:
        if any(_same_file(folder / name, path) for path in plan.inputs):
            raise UserError(f"{folder / name} is an input of this run. Give another output folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {folder}: {error.strerror}.") from None
    if not os.access(folder, os.W_OK):
        raise UserError(f"cannot write to {folder}: it is read-only.")


def _same_file(one: Path, other: Path) -> bool:
    """The file system decides, since it may ignore the case of names."""
    try:
        return one.samefile(other)
    except OSError:  # one of them does not exist
        return False


def sweep_files(result: Result, folder: Path | None) -> dict[str, bytes]:
    """A sweep's files by name. They and the model are written to `folder`, if there is one."""
    from knnlab.report.page import render

    plan, spec = result.plan, result.plan.resolved()
    if folder:
        result.model.save(folder / MODEL)
        _move_paths(spec, plan.experiment.document.folder, folder)
    files = {SPEC: plan.to_yaml(spec).encode(), RESULTS: _as_csv(result.to_frame())}
    files[REPORT] = render(result).encode()
    result.report = _write(files, folder)
    return files


def study_folders(plans: Mapping[str, Plan], folder: Path) -> dict[str, Path]:
    """Check a study's folder, and name one inside it for each table's own files."""
    folders: dict[str, Path] = {}
    for table, plan in plans.items():
        check_folder(plan, folder, *EXPORTS)
        name = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", table).strip(". ")[:60] or "_"
        while name.casefold() in (taken.name.casefold() for taken in folders.values()):
            name += "_"
        folders[table] = folder / "tables" / name
    return folders


def study_files(study: Study, folder: Path | None) -> dict[str, bytes]:
    """A study's files by name. They are written to `folder`, if there is one."""
    from knnlab.report.study import render

    spec = study.spec.settings()
    if folder:
        _move_paths(spec, study.spec.document.folder, folder)
    files = {SPEC: study.plan.to_yaml(spec).encode(), RESULTS: _as_csv(study.to_frame())}
    files |= {name: export(study) for name, export in EXPORTS.items()}
    files[REPORT] = render(study).encode()
    study.report = _write(files, folder)
    return files


def _as_csv(frame: Any) -> bytes:
    import pyarrow as pa

    file = BytesIO()
    write_csv(pa.Table.from_pandas(frame, preserve_index=False), file)
    return file.getvalue()


def _write(files: Mapping[str, bytes], folder: Path | None) -> str | None:
    """Gives the report's path."""
    if folder is None:
        return None
    for name, content in files.items():
        with whole_file(folder / name) as file:
            file.write(content)
    return str(folder / REPORT)


def _move_paths(spec: dict[str, Any], source: Path, folder: Path) -> None:
    """Make the spec's paths lead from `folder`."""
    spec["plugins"] = _moved(spec["plugins"], source, folder)
    for data in spec["data"] if isinstance(spec["data"], list) else [spec["data"]]:
        for key in data.keys() & {"path", "test"}:
            data[key] = _moved(data[key], source, folder)


def _moved(paths: Any, source: Path, folder: Path) -> Any:
    """The same files, seen from `folder` instead of `source`."""
    if isinstance(paths, dict):
        return {name: _moved(path, source, folder) for name, path in paths.items()}
    if isinstance(paths, list):
        return [_moved(path, source, folder) for path in paths]
    if user_path(paths).is_absolute():
        return paths
    path = (source / paths).resolve()
    with suppress(ValueError):  # on another drive
        path = Path(os.path.relpath(path, folder.resolve()))
    return path.as_posix()
