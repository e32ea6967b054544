"""Write a command so that the user can paste it into their shell."""

import os
import re
import shlex

WINDOWS = os.name == "nt"


def command(*arguments: object) -> str:
    """The arguments as one line, quoted for cmd.exe on Windows and for `sh` elsewhere."""
    quote = _quote_for_cmd if WINDOWS else shlex.quote
    return " ".join(quote(str(argument)) for argument in arguments)


def _quote_for_cmd(argument: str) -> str:
    """`subprocess.list2cmdline` will not do: it leaves `&`, `|`, `^` and `%` to the shell."""
    if re.fullmatch(r"[\w@+=:./\\-]+", argument):
        return argument
    pieces = []
    for piece in argument.split("%"):  # cmd.exe expands %NAME% even inside quotes
        piece = re.sub(r'(\\+)(?="|\Z)', r"\1\1", piece)  # or they would escape the quote
        pieces.append('"' + piece.replace('"', '""') + '"')
    return "^%".join(pieces)
