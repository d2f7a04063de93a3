"""The one error that commands turn into a single line and exit code 2."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and what to do, in one line."""

    exit_code = 2
