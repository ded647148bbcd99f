"""The error for anything that the user can put right."""


class InputError(ValueError):
    """A bad file, flag or setting. Commands print its message without a traceback."""
