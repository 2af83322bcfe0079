"""The one error that means "the user can fix this"."""


class InputError(ValueError):
    """A file, value or setting is wrong. The message names it and says what to do."""
