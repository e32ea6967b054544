"""The words that mean a missing value."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from knnlab.io.table import Table

# In lower case. The first set is never a category; the second can be (Namibia, no garage).
ALWAYS = frozenset({"", "?", "#n/a", "\\n", "<na>"})
AMONG_NUMBERS = ALWAYS | {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing"}
AMONG_NUMBERS |= {".", "..", "-", "--", "–", "\N{EM DASH}"}


def without_blanks(
    table: Table, text: Any, also: Collection[str] = (), usual: Collection[str] = AMONG_NUMBERS
) -> Any:
    """A column of numbers or dates, trimmed, with nulls for its missing values."""
    text = pc.utf8_trim_whitespace(text)
    words = pa.array(["", *usual, *(table.options.missing or ()), *also], text.type)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pc.ascii_lower(words)), None, text)
