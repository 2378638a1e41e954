"""The error for input that a user can correct."""


class InputError(ValueError):
    """Its message is one line that names the cause. The CLI prints it without a traceback."""
