"""The errors that reach users as one message, with no traceback."""


class InputError(ValueError):
    """A file, value or setting is wrong. The message names it and says what to do."""


class RunError(RuntimeError):
    """The work failed for a reason that the message explains in full."""
