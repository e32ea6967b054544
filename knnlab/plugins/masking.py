"""Keep plugins' passwords and keys out of everything that is stored, labelled or logged."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "**********"  # as pydantic writes a SecretStr
_SHORTEST = 5  # a shorter value, such as True, occurs in messages by chance
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRETS = {"password", "passwd", "pwd", "passphrase", "secret", "credential", "credentials"}
_SECRETS |= {"auth", "authorization", "apikey", "cookie"}
_KEYS = {"api", "access", "account", "private", "license", "licence", "encryption", "subscription"}
_TOKENS_OF_TEXT = {"pad", "unk", "bos", "eos", "sep", "cls", "mask", "missing", "na"}
_NAMES_OF_PLACES = {"file", "path", "env", "column"}  # as in password_file
# The password in scheme://user:password@host, and a name=value in a query or connection string.
_LOGIN = re.compile(r"(://[^/:@\s]*:)[^/\s]+@")
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]+)=[^&;\s]+")


def masked(name: str, value: Any) -> Any:
    """An option's plain value, with MASK in the place of each secret in it."""
    if value is None or isinstance(value, bool):
        return value
    if _is_secret(name):
        return MASK
    if isinstance(value, Mapping):
        return {key: masked(str(key), item) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(name, item) for item in value]
    if isinstance(value, str):
        return _ASSIGNMENT.sub(_masked_assignment, _LOGIN.sub(rf"\1{MASK}@", value))
    return value


def masked_paths(paths: str | Mapping[str, str]) -> str | dict[str, str]:
    """A table's path or paths, which a loader may take for an address with a password."""
    if isinstance(paths, Mapping):
        return {name: str(masked_paths(path)) for name, path in paths.items()}
    return masked("", paths) if "://" in paths else paths


def is_masked(value: Any) -> bool:
    """Whether a secret was taken out of this plain value."""
    if isinstance(value, Mapping | list):
        items = value.values() if isinstance(value, Mapping) else value
        return any(map(is_masked, items))
    return isinstance(value, str) and MASK in value


def without_secrets(message: str, values: Iterable[Any]) -> str:
    """A plugin's error message, without the text of these option values."""
    for value in values:
        if isinstance(value, Mapping | list):
            items = value.values() if isinstance(value, Mapping) else value
            message = without_secrets(message, items)
            continue
        text = value.get_secret_value() if hasattr(value, "get_secret_value") else value
        if len(str(text)) >= _SHORTEST:
            message = message.replace(str(text), MASK)
    return message


def variable_for(plugin: str, option: str) -> str:
    """The environment variable that stands in for a masked option."""
    return f"KNNLAB_{plugin}_{option}".upper()


def _is_secret(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _NAMES_OF_PLACES:
        return False
    if words[-1] == "token":
        return not _TOKENS_OF_TEXT.intersection(words)
    if words[-1] == "key" and _KEYS.intersection(words):
        return True
    return bool(_SECRETS.intersection(words))


def _masked_assignment(found: re.Match[str]) -> str:
    return f"{found[1]}={MASK}" if _is_secret(found[1]) else found[0]
