"""The object that `knnlab_register(registry)` receives: one method for each kind of plugin."""

import inspect
from collections.abc import Sequence
from typing import Any, Literal, get_args

from knnlab.errors import UserError, suggest
from knnlab.plugins.plugin import Accepts, Function, Plugin, Task

# For each kind, in the order of the flow: its inputs, which come by position, and the context
# that further parameters may ask for by name.
KINDS = {
    "loader": (("path",), ()),
    "splitter": (("rows",), ("targets", "labels", "values", "features", "seed")),
    "encoder": (("train",), ("targets", "labels", "levels", "seed")),
    "adjuster": (("train",), ("targets", "labels", "categories", "seed")),
    "transform": (("train",), ("targets", "residuals", "labels", "columns", "features", "seed")),
    "distance": (("a", "b"), ()),
    "aggregator": (("near",), ()),
    "scorer": (("truth", "predicted"), ("labels", "positive_class")),
    "baseline": (("train",), ("targets", "labels", "categories", "seed")),
}


class Registry:
    """The plugins of one run. `default=True` marks what a spec gets when it names nothing."""

    def __init__(self, origin: str = "", built_in: bool = False) -> None:
        self.plugins: list[Plugin] = []
        self.broken: dict[str, str] = {}  # origin -> why it did not load
        self.origin, self.built_in = origin, built_in  # of whoever is registering

    def loader(
        self, function: Function, *, suffixes: Sequence[str] = (), default: bool = False
    ) -> None:
        """`function(path)` returns a table. It reads files that end in one of `suffixes`."""
        self._add("loader", function, suffixes=tuple(map(str.lower, suffixes)), default=default)

    def splitter(self, function: Function, *, default: bool = False) -> None:
        """`function(rows)` returns (training, validation) pairs of positions in `rows`.

        An option `column` names the column that it gets as `values`. That is then no feature,
        unless an option `feature` is true. `features` maps each feature's name to its values.
        """
        self._add("splitter", function, default=default)

    def encoder(
        self, function: Function, *, accepts: Accepts | None = None, default: bool = False
    ) -> None:
        """`function(train)` sees one training column and returns column -> numbers.

        `accepts` is the type of column that it takes. Text comes as an array of strings, and
        vectors as (rows, width). If the result has a method `inverse`, it can encode the target.
        """
        _check("accepts", accepts, (*get_args(Accepts), None))
        self._add("encoder", function, accepts=accepts, default=default)

    def adjuster(
        self, function: Function, *, task: Task | None = None, default: bool = False
    ) -> None:
        """`function(train)` fits an additive model of the target, and returns rows -> effects.

        Rows hold the features before encoding: NaN for a gap, and a code for a category.
        Effects are (rows, columns), or (rows, columns, classes) in log-odds. Summed over the
        columns, they are the model's prediction.
        """
        self._add("adjuster", function, task=task, default=default)

    def baseline(self, function: Function, *, task: Task | None = None) -> None:
        """`function(train)` sees the rows that an adjuster does, and returns a fitted estimator."""
        self._add("baseline", function, task=task)

    def transform(self, function: Function, *, default: bool = False) -> None:
        """`function(train)` sees the encoded rows and returns weights, a matrix or rows -> rows.

        The context `columns` names the feature behind each encoded column. `features` is the same,
        for a transform that has an option called `columns`.
        """
        self._add("transform", function, default=default)

    def distance(
        self,
        function: Function,
        *,
        norm: float | Function | None = None,
        mapping: Function | None = None,
        fit: Function | None = None,
        block: bool = False,
        encoder: str | None = None,
        default: bool = False,
    ) -> None:
        """`function(a, b)` measures two rows, and is compiled into the search.

        `norm=p` (or a function of the options that gives p) declares that it grows with the
        Minkowski p-norm of a - b, or of `mapping(a) - mapping(b)`. That selects the fast searches.
        A row that `mapping` sends to NaN is always measured.
        `fit(train, columns)` returns rows -> rows; `function` then measures the rows it gives.
        With `block`, `b` is a (columns, rows) panel, and the function returns a distance for each.
        `encoder` names the encoder that numbers get with this distance, unless the spec names one.
        """
        if mapping and norm is None:
            raise UserError("`mapping` needs the `norm` that holds after it, such as norm=2.")
        structure = {"norm": norm, "mapping": mapping, "fit": fit, "block": block}
        self._add("distance", function, encoder=encoder, default=default, **structure)

    def aggregator(
        self,
        function: Function,
        *,
        task: Task | None = None,
        running: bool | Function = False,
        weights: bool = False,
        signed: bool = False,
        default: bool = False,
    ) -> None:
        """`function(near)` returns a prediction, or class scores, for each query.

        With `weights` it returns a weight for each neighbour, and knnlab takes the mean or vote.
        `signed` weights may be negative, and must not depend on the targets.
        With `running` (or a function of the options that says so), one call serves every k:
        it answers for each prefix of the neighbours, or its weights do not depend on k.
        """
        traits = {"task": task, "running": running, "weights": weights, "signed": signed}
        self._add("aggregator", function, default=default, **traits)

    def scorer(
        self,
        function: Function,
        *,
        best: Literal["min", "max"],
        task: Task | None = None,
        probabilities: bool = False,
        per_row: bool = False,
        default: bool = False,
    ) -> None:
        """`function(truth, predicted)` returns a number, of which the `best` wins.

        Classes come as codes or, with `probabilities`, `predicted` is (rows, classes).
        With `per_row` it returns a number for each row, and the score is their mean.
        """
        _check("best", best, ("min", "max"))
        traits = {"task": task, "best": best, "probabilities": probabilities, "per_row": per_row}
        self._add("scorer", function, default=default, **traits)

    def _add(self, kind: str, function: Function, **traits: Any) -> None:
        _check("task", traits.get("task"), (*get_args(Task), None))
        name = getattr(function, "__name__", "")
        if not callable(function) or not name.isidentifier():
            raise UserError(f"a {kind} must be a function defined with `def`, not {function!r}.")
        asks = _context_asked(kind, function)
        self.plugins.append(
            Plugin(kind, function, name, self.origin, self.built_in, asks, **traits)
        )

    def of_kind(self, kind: str) -> list[Plugin]:
        """The plugins of one kind, without the built-ins that others replace."""
        plugins = [plugin for plugin in self.plugins if plugin.kind == kind]
        outside = {plugin.name for plugin in plugins if not plugin.built_in}
        return [plugin for plugin in plugins if not (plugin.built_in and plugin.name in outside)]

    def find(self, kind: str, name: str, use: str | None = None) -> Plugin:
        """The plugin of that name. `use`, a task or a type of column, chooses among namesakes."""
        plugins = self.of_kind(kind)
        named = [plugin for plugin in plugins if plugin.name == name]
        if not named:
            suitable = [p.name for p in plugins if use is None or p.use in (use, None)]
            hint = _by_task(name, plugins) if kind == "scorer" else suggest(name, suitable)
            for origin, why in self.broken.items():
                hint += f"\n{origin} did not load: {why}"
            raise UserError(f"there is no {kind} {name!r}. {hint}")
        origins = dict.fromkeys(plugin.origin for plugin in named)
        if len(origins) > 1:
            raise UserError(
                f"the {kind} {name!r} is registered by both {' and '.join(origins)}. Rename one."
            )
        return next((plugin for plugin in named if plugin.use == use), named[-1])

    def default(self, kind: str, use: str | None = None) -> Plugin:
        """The plugin marked as the default for `use`: a task, or a type of column."""
        for plugin in reversed(self.plugins):
            if plugin.kind == kind and plugin.default and plugin.use in (use, None):
                return self.find(kind, plugin.name, plugin.use)
        raise UserError(f"no {kind} is marked as the default. Reinstall knnlab.")


def _by_task(name: str, plugins: Sequence[Plugin]) -> str:
    """Every scorer, since one that is spelt like `name` may measure something else."""
    sentences = []
    likely = suggest(name, [plugin.name for plugin in plugins])
    if len(name) > 3 and not likely.startswith("Choose"):  # f2 is no slip for r2
        sentences.append(likely)
    for task in get_args(Task):
        names = [plugin.name for plugin in plugins if plugin.task in (task, None)]
        sentences.append(f"For {task} there are {', '.join(names)}.")
    return " ".join(sentences)


def _check(name: str, value: object, allowed: Sequence[object]) -> None:
    if value not in allowed:
        raise UserError(f"{name}={value!r} is not one of {', '.join(map(repr, allowed))}.")


def _context_asked(kind: str, function: Function) -> tuple[str, ...]:
    inputs, context = KINDS[kind]
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    who = f"the {kind} {function.__name__!r}"
    if len(names) < len(inputs):
        raise UserError(f"{who} must take ({', '.join(inputs)}).")
    for name in names[len(inputs) :]:
        if name not in context:
            may = f" Before it, a {kind} may ask for {', '.join(context)}." if context else ""
            raise UserError(f"{who} takes {name!r}. If that is an option, put it after `*`.{may}")
    return tuple(names[len(inputs) :])
