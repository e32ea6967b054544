"""The words that mean a missing value."""

# In lower case. The first set is never a category; the second can be (Namibia, no garage).
ALWAYS = frozenset({"", "?", "#n/a", "\\n", "<na>"})
AMONG_NUMBERS = ALWAYS | {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing"}
AMONG_NUMBERS |= {".", "..", "-", "--", "–", "\N{EM DASH}"}
