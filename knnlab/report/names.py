"""Shorten long names so that they fit the page and can still be told apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from os.path import commonprefix

WIDTH = 40  # characters of a name in a table


def shorten(text: str, most: int = WIDTH) -> str:
    """Cut out the middle of a text that has more than `most` characters."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def short_names(names: Iterable[str], most: int = WIDTH) -> dict[str, str]:
    """Map each name to a form of at most `most` characters that no other name has."""
    alike = defaultdict(list)
    for name in sorted(set(names)):
        alike[shorten(name, most)].append(name)
    found = {}
    for short, group in alike.items():
        if len(group) == 1:
            found[group[0]] = short
        else:
            found.update(_around_differences(group, most))
    return _numbered(found, most)


def _around_differences(group: list[str], most: int) -> dict[str, str]:
    """Keep both ends of each sorted name, and the part where it differs from the closest other."""
    end = most // 5
    found = {}
    for place, name in enumerate(group):
        adjacent = group[max(place - 1, 0) : place] + group[place + 1 : place + 2]
        shared = max(len(commonprefix([name, other])) for other in adjacent)  # noqa: RUF071
        start = max(shared - end, end)
        middle = name[start : start + most - 2 * end - 2]
        found[name] = f"{name[:end]}…{middle}…{name[-end:]}"
    return found


def _numbered(short: dict[str, str], most: int) -> dict[str, str]:
    """Number the names whose short forms are still the same."""
    uses = Counter(short.values())
    for number, (name, form) in enumerate(short.items(), 1):
        if uses[form] > 1:
            suffix = f" #{number}"
            short[name] = form[: most - len(suffix)] + suffix
    return short
