"""A study's table of scores as CSV, Markdown and LaTeX. Users' text stays text in each."""

import math
import re
from collections.abc import Callable
from io import BytesIO

from knnlab.io.write import write_csv
from knnlab.study.result import Study

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the line break of the row before, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$!#@:]")


def _csv(study: Study) -> bytes:
    import pyarrow as pa

    order, file = study.verdict.order, BytesIO()
    columns = [pa.array(study.means[:, place], from_pandas=True) for place in order]
    names = [study.contenders[place].name for place in order]
    write_csv(pa.table([list(study.tables), *columns], names=["table", *names]), file)
    return file.getvalue()


def _markdown(study: Study) -> bytes:
    header, *rows = _cells(study, lambda text: _MARKDOWN.sub(r"\\\g<0>", text), "**{}**", "{}")
    rule = [":--", *["--:"] * len(study.contenders)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, rule, *rows]).encode()


def _latex(study: Study) -> bytes:
    table = str.maketrans(_LATEX)
    rows = _cells(study, lambda text: text.translate(table), r"$\mathbf{{{}}}$", "${}$")
    header, *scores, ranks = (" & ".join(cells) + r" \\" for cells in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * len(study.contenders)}}}"
    lines = [begin, r"\hline", header, r"\hline", *scores, r"\hline", ranks, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""]).encode()


def _cells(study: Study, escape: Callable[[str], str], best: str, other: str) -> list[list[str]]:
    """The header, a row for each table, and the mean ranks. `best` and `other` format a score."""
    verdict = study.verdict

    def text(name: str) -> str:
        return escape(re.sub(r"[\s\x00-\x1f\x7f]+", " ", name))

    rows = [[text(study.plan.scorer), *(text(study.contenders[i].name) for i in verdict.order)]]
    for table, means, ranks in zip(study.tables, study.means, verdict.ranks, strict=True):
        cells = [text(table)]
        for place in verdict.order:
            form = best if ranks[place] == ranks.min() else other
            cells.append("--" if math.isnan(means[place]) else form.format(_digits(means[place])))
        rows.append(cells)
    mean_ranks = [other.format(f"{verdict.mean_ranks[place]:.2f}") for place in verdict.order]
    return [*rows, ["Mean rank", *mean_ranks]]


def _digits(score: float) -> str:
    """At least four significant digits, without an exponent."""
    power = math.floor(math.log10(abs(score))) if score else 0
    return f"{score:.{max(3 - power, 0)}f}"


EXPORTS = {"scores.csv": _csv, "scores.md": _markdown, "scores.tex": _latex}
