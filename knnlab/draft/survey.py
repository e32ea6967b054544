"""What a table says about the spec that suits it: the task, the features, and what to drop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from knnlab.data.screen import is_index, is_prose, unfit
from knnlab.data.target import check_classes, check_target_kind, evident_task, likely_task
from knnlab.draft.signs import Signs, text_matters
from knnlab.errors import UserError, count
from knnlab.io.column import Column
from knnlab.io.infer import type_columns
from knnlab.io.table import Table
from knnlab.notices import collecting, notice
from knnlab.plugins.plugin import Task

_ENOUGH_ROWS = 20  # to judge whether a text tells anything
_MANY_VALUES = 100


@dataclass(frozen=True, eq=False)
class Survey:
    rows: int  # that have a target
    target: Column
    task: Task
    why: str  # the reason for that task
    features: list[Column]
    dropped: dict[str, str]  # a column -> why, worded to follow "it is"
    id: str | None  # the column that names the rows, which is no feature either
    signs: Signs
    relabel: dict[str, str] = field(default_factory=dict)  # the test table's spellings of classes

    @property
    def width(self) -> int:
        """About how many columns the features encode to. Past 30 classes, they are one-hot."""
        classes = len(self.target.levels)
        categories = [len(c.levels) + 1 for c in self.features if c.kind == "category"]
        encoded = sum(categories) if classes > 30 else len(categories) * max(classes, 1)
        return len(self.features) - len(categories) + (encoded if classes > 2 else len(categories))


def survey(
    table: Table, target_name: str, task: Task | None, drop: Sequence[str], id_column: str | None
) -> Survey:
    target, task, why = _target(table, table.find(target_name), task)
    dropped = dict.fromkeys(map(table.find, drop), "named by --drop")
    if target.name in dropped:
        raise UserError(f"{target.name!r} is the target, so it cannot be dropped.")
    identifier = table.find(id_column) if id_column else None
    if identifier == target.name:
        raise UserError(f"{target.name!r} is the target, so it cannot name the rows.")
    settled = {target.name, identifier, *dropped}
    features, unfit_columns = [], []
    for name in [name for name in table.names if name not in settled]:
        with collecting() as guesses:  # of no interest, if the column goes
            [column] = type_columns(table, [name])
        if reason := _why_dropped(table, column):
            unfit_columns.append((column, reason))
        else:
            features.append(column)
            for guess in guesses:
                notice(guess)

    prose = [column.name for column, reason in unfit_columns if reason.startswith("free text")]
    texts = _useful_texts(table, prose, features, target)
    for column, reason in unfit_columns:
        if column.name in texts:
            continue
        if identifier is None and _names_each_row(table, column):
            notice(f"Column {column.name!r} names the rows, so it is `data.id` and no feature.")
            identifier = column.name
        else:
            notice(f"Dropped column {column.name!r}, which is {reason}.")
            dropped[column.name] = reason
    features = sorted([*features, *texts.values()], key=lambda c: table.positions[c.name])
    if not features:
        raise UserError(f"{table.name} has no column left to predict {target.name!r} from.")

    rows = int(np.count_nonzero(~target.missing))
    signs = Signs.of(*_with_a_target(features, target))
    return Survey(rows, target, task, why, features, dropped, identifier, signs)


def _useful_texts(
    table: Table, names: list[str], features: list[Column], target: Column
) -> dict[str, Column]:
    """The columns of free text that tell what `features` do not, or all if nothing else is left."""
    texts = type_columns(table, names, dict.fromkeys(names, "text")) if names else []
    if len(texts) + len(features) > 1 and np.count_nonzero(~target.missing) >= _ENOUGH_ROWS:
        others, known = _with_a_target(features, target)
        trimmed, _ = _with_a_target(texts, target)
        matters = [text_matters(text, others, known) for text in trimmed]
    else:
        matters = [False] * len(texts)
    if features or any(matters):
        texts = list(compress(texts, matters))
    return {text.name: text for text in texts}


def _with_a_target(columns: list[Column], target: Column) -> tuple[list[Column], Column]:
    if not target.missing.any():
        return columns, target
    rows = np.flatnonzero(~target.missing)
    return [column.take(rows) for column in columns], target.take(rows)


def _names_each_row(table: Table, column: Column) -> bool:
    """Whether an identifier differs in every row. Saved row labels say no more than `row` does."""
    if column.missing.any() or is_prose(column) or is_index(table, column):
        return False
    return len(np.unique(column.values)) == len(column.values)


def _why_dropped(table: Table, column: Column) -> str | None:
    if column.missing.all():
        return "empty"
    return "an identifier: the saved row labels" if is_index(table, column) else unfit(column)


def _target(table: Table, name: str, task: Task | None) -> tuple[Column, Task, str]:
    [target] = type_columns(table, [name], {name: "category"} if task == "classification" else {})
    check_target_kind(target)
    if (rows := int(np.count_nonzero(~target.missing))) < 2:
        raise UserError(
            f"{table.name} has {count(rows, 'row')} with a value of {name!r}. "
            "Validation needs at least 2."
        )
    if target.kind == "category" and task != "regression":
        if not task and (reason := unfit(target)) and len(target.levels) > rows / 2:
            raise UserError(
                f"the target {name!r} is {reason}. Choose another column, or, if these are "
                "classes, add `--task classification`."
            )
        check_classes(target)
        return target, "classification", f"the target holds {count(len(target.levels), 'label')}"
    if target.kind == "category":
        [target] = type_columns(table, [name], {name: "number"})
    if task or evident_task(target):
        return target, "regression", f"the target holds {target.kind}s"
    task, sign = likely_task(target)
    other = "regression" if task == "classification" else "classification"
    if _could_be_either(target):
        notice(f"Guessed {task}, since {name!r} holds {sign}. `--task {other}` overrides that.")
    if task == "classification":
        [target] = type_columns(table, [name], {name: "category"})
    return target, task, f"a guess, from {sign}; or {other}"


def _could_be_either(target: Column) -> bool:
    """Two whole numbers are plainly classes, and many that lie far apart are plainly amounts."""
    different = np.unique(target.values[~target.missing])
    far_apart = np.ptp(different) > 10 * len(different)
    return len(different) != 2 and not (len(different) > _MANY_VALUES and far_apart)
