"""Format user errors as one line. Internal errors keep their traceback."""

import re
from collections.abc import Collection

import click

from .._base.errors import CoassocError

USER_ERRORS = (CoassocError, click.ClickException, OSError, MemoryError)
_RENAMED_OPTIONS = {"overwrite": "force"}


def format_error(error: Exception, options: Collection[str | None]) -> str:
    """Return the message as one line, with Python parameter names converted to command-line flags."""

    def convert_option(match: re.Match[str]) -> str:
        name, value = _RENAMED_OPTIONS.get(match[1], match[1]), match[2] or ""
        flag = f"--{'no-' * (value == 'False')}{name.replace('_', '-')}"
        return (
            f"{flag} {'' if value in ('True', 'False') else value}".strip() if name in options else match[0]
        )

    if isinstance(error, click.ClickException):
        text = error.format_message()
    else:
        text = re.sub(r"`(\w+)(?:=([^`]*))?`", convert_option, str(error) or "There is not enough memory.")
    return " ".join(line.strip() for line in text.splitlines())  # spaces within a line may be part of a name
