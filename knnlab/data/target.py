"""The target column: which task it sets, and its classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import UserError, count, listing, suggest
from knnlab.io.categories import loose_key, spelling_key
from knnlab.io.cells import is_text
from knnlab.io.column import Column, as_number, has_fraction, sort_levels
from knnlab.io.table import Table
from knnlab.notices import notice
from knnlab.plugins.plugin import Task

MAX_CLASSES = 10_000
_MANY = 20  # more different whole numbers than this are amounts


def evident_task(target: Column) -> Task | None:
    """The task that the target's values leave no doubt about. Whole numbers do leave one."""
    if target.kind == "category":
        return "classification"
    if target.kind == "date" or target.missing.all() or has_fraction(target.values):
        return "regression"
    return None


def likely_task(target: Column) -> tuple[Task, str]:
    """Whether whole numbers look like classes or amounts, and the sign of it."""
    sizes = _sizes(target)
    numbers = count(len(sizes), "different whole number")
    if len(sizes) > _MANY or len(sizes) > max(2, sizes.sum() / 2):
        return "regression", numbers
    peak = sizes.argmax()
    one_hump = (np.diff(sizes[: peak + 1]) >= 0).all() and (np.diff(sizes[peak:]) <= 0).all()
    if len(sizes) >= 5 and one_hump and sizes.max() >= 4 * sizes.min():
        return "regression", f"{numbers} that thin out from a peak, as ratings and counts do"
    return "classification", numbers


def infer_task(target: Column, implied: set[Task]) -> Task:
    """The task of a run. `implied` holds those that its aggregators and scorers are for."""
    if task := evident_task(target):
        return task
    sizes = _sizes(target)
    different = len(sizes)
    holds = f"{target.name!r} holds {count(different, 'different whole number')}"
    if implied == {"classification"} and different > max(_MANY, sizes.sum() / 2):
        raise UserError(
            f"{holds} in {count(sizes.sum(), 'row')}, which look like amounts, but the spec's "
            "scorers or aggregators are for classes. Change those, or add `task: classification` "
            "under `data:`."
        )
    if implied:
        return max(implied)  # if the spec has both, its other half is refused by name
    if different <= _MANY:
        raise UserError(
            f"{holds}: classes or amounts? "
            "Add `task: classification` or `task: regression` under `data:`."
        )
    notice(f"{holds}, so this is regression. `data.task: classification` overrides that.")
    return "regression"


def _sizes(target: Column) -> Array:
    """How many rows hold each different number, lowest first."""
    return np.unique(target.values[~target.missing], return_counts=True)[1]


def check_target_kind(target: Column) -> None:
    if target.kind in ("text", "vector"):
        raise UserError(
            f"{target.name!r} is a {target.kind} column, and a target holds one number, date or "
            "class for each row."
        )


def with_levels(column: Column, levels: Sequence[str], relabel: Mapping[str, str]) -> Column:
    """Code `column` by `levels`, then by whichever other levels its rows hold."""
    renamed = [relabel.get(level, level) for level in column.levels]
    others = sort_levels({renamed[code] for code in _present(column)} - set(levels))
    codes = {level: code for code, level in enumerate((*levels, *others))}
    recoded = np.array([*(codes.get(level, -1) for level in renamed), -1], np.int32)
    return replace(column, values=recoded[column.values], levels=tuple(codes))


def without_unused_levels(column: Column) -> Column:
    """Keep the levels that occur, so that a later code past them means an unseen category."""
    if column.kind != "category" or column.ordered:
        return column
    return with_levels(column, [column.levels[code] for code in _present(column)], {})


def as_given(table: Table, target: Column, rows: Array) -> Array:
    """The labels: numbers or truth values where the table typed them so, and otherwise text."""
    if not is_text(cells := table.columns[table.positions[target.name]]):
        firsts = cells.take(rows[np.unique(target.values, return_index=True)[1]])
        given = firsts.tolist() if isinstance(firsts, np.ndarray) else firsts.to_pylist()
        if all(map(_spelt, given, target.levels)):
            return np.array(given)
    return np.array(target.levels, object)


def _spelt(value: object, label: str) -> bool:
    """Whether `label` is this number's own text, as opposed to one that `relabel` gave it."""
    same = label.casefold() == str(value).casefold() or as_number(label) == value
    return isinstance(value, int | float) and same


def check_classes(target: Column) -> None:
    if len(target.levels) > MAX_CLASSES:
        raise UserError(
            f"{target.name!r} has {len(target.levels):,} classes, and the limit is "
            f"{MAX_CLASSES:,}. If it holds amounts, set `task: regression`."
        )
    if len(target.levels) == 1:
        notice(f"Every row has the class {target.levels[0]!r}, so there is nothing to learn.")


def rarer_class(target: Column) -> int | None:
    """Of two classes, the code of the one with fewer rows; of the later one if they are equal."""
    if len(target.levels) != 2:
        return None
    first, second = np.bincount(target.values, minlength=2)
    return 0 if first < second else 1


def positive_class(target: Column, label: str | None) -> int | None:
    """The code of the class that `data.positive` names, or by default of the rarer of two."""
    if label is None:
        return rarer_class(target)
    if len(target.levels) != 2:
        held = f"{len(target.levels):,}" if target.levels else "amounts"
        raise UserError(f"`positive` names one of two classes, but {target.name!r} holds {held}.")
    if label in target.levels:
        return target.levels.index(label)
    keys = [spelling_key(level) for level in target.levels]
    if keys.count(spelling_key(label)) != 1:
        raise UserError(f"there is no class {label!r}. {suggest(label, target.levels)}")
    return keys.index(spelling_key(label))


def check_test_labels(table: Table, test: Column, known: Sequence[str]) -> None:
    """A new class is scored as a miss. A known one in another spelling must not be."""
    new = test.levels[len(known) :]
    alike, strangers = respellings(new, known), test.values >= len(known)
    if alike or strangers.all():
        pairs = ", ".join(f'"{a}": "{b}"' for a, b in (alike or {new[0]: "..."}).items())
        raise UserError(
            f"{table.name} has the labels {listing(alike or new)} where training has "
            f"{listing(alike.values() or known)}. If they mean the same, add "
            f"`relabel: {{{pairs}}}` under `data:`."
        )
    if new:
        notice(
            f"{table.name}: {count(strangers.sum(), 'row')} of classes that training lacks, "
            f"scored as wrong: {listing(new)}."
        )


def respellings(new: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    spellings = {loose_key(label): label for label in known}
    return {label: spellings[loose_key(label)] for label in new if loose_key(label) in spellings}


def _present(column: Column) -> list[int]:
    return np.flatnonzero(np.bincount(column.values + 1, minlength=1)[1:]).tolist()
