"""The one error and the one warning that users need to know."""


class InputError(ValueError):
    """Bad input. The message names the file, the field and the value."""


class InputWarning(UserWarning):
    """Something in the input was repaired or skipped."""
