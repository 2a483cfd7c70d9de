"""The one error that the command line prints without a traceback."""


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""
