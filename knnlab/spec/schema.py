"""Every key of a spec, with its type, default and meaning."""

import re
from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    model_validator,
)

from knnlab.errors import suggest
from knnlab.plugins.options import MAX_CANDIDATES
from knnlab.plugins.plugin import Task
from knnlab.spec.document import Document, dotted

_RANGE = re.compile(r"(\d{1,10})(?: *\.\. *(\d{1,10})(?: +step +(\d{1,10}))?)?")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1


def _listed(value: Any) -> list[Any]:
    return list(value) if _is_list(value) else [value]


def read_ranges(value: Any, noun: str, least: int, most: int) -> list[int]:
    """The different whole numbers in `4`, `1..9 step 2` or a list of such, in the order written."""
    numbers: dict[int, None] = {}
    for part in (part.strip() for item in _listed(value) for part in str(item).split(",")):
        if not (found := _RANGE.fullmatch(part)):
            examples = "4, [1, 3, 5], 1..30 or 1..99 step 2"
            raise ValueError(f"{part!r} is not a {noun}. Write {examples}")
        first, last, stride = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
        if not least <= first <= last < 2**32 or stride < 1:
            raise ValueError(f"{part!r} must count upwards, from {least} at least to below 2³²")
        numbers |= dict.fromkeys(range(first, last + 1, stride)[: most + 1])
        if len(numbers) > most:
            raise ValueError(f"a spec holds at most {most:,} values of {noun}")
    return list(numbers)


def _ks(value: Any) -> list[int]:
    return sorted(read_ranges(value, "k", 1, MAX_CANDIDATES))


def _threshold(value: Any) -> Any:
    """A number from 0 to 1, or else a scorer as it is written."""
    if isinstance(value, bool):
        raise ValueError(f"{value} is no threshold. Give a number from 0 to 1, or a scorer")
    try:
        number = float(value)
    except (TypeError, ValueError):
        return value
    if not 0 <= number <= 1:
        raise ValueError(f"{value} is no probability. Give a number from 0 to 1, or a scorer")
    return number


Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, PathLike) else v)]
Texts = Annotated[list[Text], BeforeValidator(_listed)]
Files = Text | dict[str, Text]  # one file, or several side by side
# Plugins as written. The registry checks them, since local files may add to it.
Sweep = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, value: Any) -> Any:
        """A key without a value, such as a section whose lines are commented out, is unset."""
        if not isinstance(value, Mapping):
            return value
        return {k: v for k, v in value.items() if v is not None or k not in cls.model_fields}


class Data(_Section):
    path: Files | None = Field(None, description="The training table, relative to the spec.")
    test: Files | None = Field(None, description="A table that is scored and never used to choose.")
    loader: Any = Field(None, description="How to read them. By default the suffix picks.")
    target: Text = Field(description="The column to predict.")
    task: Task | None = Field(None, description="Needed only where the target leaves it unclear.")
    id: Text | None = Field(None, description="A column that names the rows, and is no feature.")
    positive: Text | None = Field(None, description="Of two classes. By default, the rarer.")
    drop: Texts = Field([], description="Columns that are not features.")
    features: Texts | None = Field(None, description="The only columns that are features.")
    types: dict[str, Literal["number", "date", "category", "text", "vector"]] = Field(
        {}, description="Column types, where the guess is wrong."
    )
    relabel: dict[str, str] = Field({}, description="Classes to rename, in both tables.")


class Encode(_Section):
    numeric: Sweep | None = Field(None, description="The encoder of numbers and dates.")
    categorical: Sweep | None = Field(None, description="The encoder of categories.")
    text: Sweep | None = Field(None, description="The encoder of free text.")
    vector: Sweep | None = Field(None, description="The encoder of vectors.")
    target: Sweep | None = Field(None, description="The scale on which targets are averaged.")
    columns: dict[str, Sweep] = Field({}, description="Encoders of single columns, by name.")


class Limits(_Section):
    low: FiniteFloat | None = Field(None, description="No prediction is below this.")
    high: FiniteFloat | None = Field(None, description="No prediction is above this.")


class Report(_Section):
    rows: bool = Field(False, description="Show cells of the table in the report.")


class Spec(_Section):
    name: Text = Field("", min_length=1, max_length=200, description="The MLflow experiment.")
    plugins: Texts = Field([], description="Local plugin files, relative to the spec.")
    data: Data = Field(description="The tables, and what to predict.")
    missing: Literal["impute", "drop", "error"] = Field(
        "impute", description="What to do with an empty feature cell."
    )
    encode: Encode = Field(
        default_factory=lambda: Encode.model_validate({}), description="How columns become numbers."
    )
    adjust: Sweep | None = Field(
        None, description="Corrects each neighbour's target for how it differs from the query."
    )
    transform: Sweep | None = Field(None, description="Applied to the encoded rows.")
    distance: Sweep | None = Field(None, description="How far apart two rows are.")
    aggregator: Sweep | None = Field(None, description="How neighbours become a prediction.")
    k: Annotated[list[int], BeforeValidator(_ks)] = Field(
        [5], min_length=1, description="4, [1, 3, 5], 1..30 or 1..99 step 2."
    )
    scorers: Sweep | None = Field(None, description="The scores. The first one chooses.")
    split: Any = Field(None, description="How rows are held out for validation.")
    select: Literal["best", "one_se", "blend"] = Field(
        "best", description="How the winner is chosen. A blend is a mean of up to five candidates."
    )
    calibrate: bool = Field(False, description="Fit probabilities to out-of-fold predictions.")
    threshold: Annotated[Any, BeforeValidator(_threshold)] = Field(
        None,
        description="The probability from which a row is positive, or a scorer to tune it for.",
    )
    limits: Limits = Field(
        default_factory=lambda: Limits.model_validate({}), description="Bounds on predictions."
    )
    baselines: Sweep | None = Field(None, description="Other learners, scored on the same folds.")
    report: Report = Field(
        default_factory=lambda: Report.model_validate({}), description="What the report shows."
    )
    score_train: bool = Field(
        False, description="Also score training rows, each its own neighbour. Never chooses."
    )
    ties: Literal["shuffle", "first", "all"] = Field(
        "shuffle", description="Which of several equally near rows count."
    )
    vote_ties: Literal["nearest", "lowest"] = Field(
        "nearest", description="Which of several classes with equal votes wins."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Fixes the row order, and so the folds.")


# The top-level keys that list plugins, with the kind of plugin that each takes.
SWEPT_KINDS = {
    "adjust": "adjuster",
    "transform": "transform",
    "distance": "distance",
    "aggregator": "aggregator",
    "scorers": "scorer",
    "baselines": "baseline",
}
_SECTIONS: dict[str, type[_Section]] = {
    "": Spec,
    "data": Data,
    "encode": Encode,
    "limits": Limits,
    "report": Report,
}


def is_study(document: Document) -> bool:
    """Whether a spec has several tables or seeds."""
    data, seed = document.data.get("data"), document.data.get("seed")
    if isinstance(seed, str) and (".." in seed or "," in seed):
        return True
    return _is_list(data) or _is_list(seed)


def validate(document: Document) -> Spec:
    try:
        spec = Spec.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and is the more useful of the two.
        first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        raise document.error(first["loc"], _explain(first)) from None
    if spec.data.drop and spec.data.features is not None:
        raise document.error(("data", "drop"), "give `drop` or `features`, not both.")
    stem = document.path.stem if document.path else "knnlab"
    return spec.model_copy(update={"name": spec.name or stem})


def _explain(error: Mapping[str, Any]) -> str:
    keys, given = error["loc"], error["input"]
    path, key = dotted(keys), str(keys[-1])
    fields = _SECTIONS.get(dotted(keys[:-1]), Spec).model_fields
    if keys[0] == "data" and hasattr(given, "columns"):
        return "a spec cannot hold a frame. Give it beside the spec, as `data=` or `test=`."
    if keys[:2] in (("data", "path"), ("data", "test")):
        return f"{dotted(keys[:2])} names one file, or several side by side as {{name: file, ...}}."
    match error["type"]:
        case "extra_forbidden":
            for name, section in _SECTIONS.items():
                if key in section.model_fields:
                    home = f"under `{name}:`" if name else "at the top level, not indented"
                    return f"{key!r} belongs {home}."
            return f"there is no key {path!r}. {suggest(key, fields)}"
        case "missing":
            return f"{path} is missing. A spec needs at least `data: {{path: ..., target: ...}}`."
        case "literal_error" if key in fields:
            choices = get_args(fields[key].annotation)
            choices = get_args(choices[0]) or choices
            return f"{path} cannot be {given!r}. {suggest(str(given), choices)}"
        case "model_type" | "dict_type":
            return f"{path} holds `key: value` lines, indented under it, not {given!r}."
        case "too_short":
            return f"{path} is empty. Give a value, or remove the key."
        case "value_error":
            return f"{path}: {error['ctx']['error']}."
    return f"{path} cannot be {given!r}. {error['msg'].partition(', unable')[0]}."
