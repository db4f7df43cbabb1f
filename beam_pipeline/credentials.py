"""Keeping credentials out of a remote job's options, which its runner shows, and out of error messages."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from beam_pipeline.errors import UsageError
from beam_pipeline.text import printable, quoted

_MASK = "***"
_MANAGER = "aws_credentials_secret_manager"
_KEY_OPTIONS = [
    service + key for service in ("s3", "aws") for key in ("accesskeyid", "secretaccesskey", "sessiontoken")
]
# Matched against a name's letters and digits. Beam passes on a flag that it does not know, such as a misspelt one.
_KEY_OPTION = re.compile(r"(s3|aws).*(accesskey|secret|token|password|credentialsprovider)|azureconnectionstring")
_MAY_HOLD_A_KEY = ("s3", "aws", "environment")  # in an endpoint's URL, or in a variable that is set for the workers
_KEY_VARIABLE = re.compile(r"AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)")
_URL_LOGIN = re.compile(r"(?<=://)[^\s/]*:\S*@|(?<=://)[^\s/]+@")
_STORED_SECRET = re.compile(r"\s*(\{.*\}|projects/\S+/secrets/\S+)\s*", re.DOTALL)


def refuse_secrets(options: Mapping[str, Any]) -> None:
    """`options` are those of a job that leaves this process, by their names without dashes in front."""
    has_manager = bool(str(options.get(_MANAGER) or "").strip())
    if found := [name for name, value in options.items() if value and _is_secret(name, str(value), has_manager)]:
        flags = ", ".join(printable(_masked(f"--{name}")) for name in found)
        raise UsageError(
            f"A remote job's options show in its runner's console and logs, so they may hold no secret; found one in "
            f"{flags}. Leave it out, and give this command and the workers credentials of their own: a role, a "
            f"service account, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in their environment. Or add "
            f"--{_MANAGER}=GoogleCloudSecretManager, and give each key as projects/P/secrets/NAME/versions/N."
        )


def without_passwords(text: str) -> str:
    """Masks the user and password of each URL."""
    return _URL_LOGIN.sub(f"{_MASK}@", text)


@contextlib.contextmanager
def secrets_masked(words: Sequence[str]) -> Iterator[None]:
    """Around a check of command-line `words`, whose UsageError may quote one of them."""
    try:
        yield
    except UsageError as error:
        message, follows_a_key = str(error), False
        for word in words:
            # A stray space makes a word of its own out of a key, or out of a part of one.
            is_value = follows_a_key and not word.startswith("--")
            follows_a_key = is_value or _takes_a_key(_name(word))
            for part in (word, word.partition("=")[0], word.removeprefix("-h")):  # argparse reads -hx as -h and x
                if (masked := _MASK if is_value else _masked(part)) != part:
                    message = message.replace(quoted(part), quoted(masked)).replace(repr(part), quoted(masked))
        error.args = (without_passwords(message),)
        raise


def _is_secret(name: str, value: str, has_manager: bool) -> bool:
    if _takes_a_key(_name(name)):
        return not (has_manager and _STORED_SECRET.fullmatch(value))
    return _letters(name).startswith(_MAY_HOLD_A_KEY) and bool(_URL_LOGIN.search(value) or _KEY_VARIABLE.search(value))


def _takes_a_key(name: str) -> bool:
    letters = _letters(name)
    is_shortened = len(letters) > len("aws") and any(option.startswith(letters) for option in _KEY_OPTIONS)
    return letters != _letters(_MANAGER) and (is_shortened or bool(_KEY_OPTION.match(letters)))


def _masked(word: str) -> str:
    """A word that begins with the name of an option or variable for a key, without what follows that name."""
    name = _name(word)
    return f"{name}{word[len(name)]}{_MASK}" if word != name and _takes_a_key(name) else word


def _name(word: str) -> str:
    return re.split(r"[^\w-]", word, maxsplit=1)[0]


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
