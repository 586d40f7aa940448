"""The one error and the warnings that users need to know."""


class InputError(ValueError):
    """Bad input. The message names the file, the field and the value."""


class InputWarning(UserWarning):
    """Something in the input was repaired or skipped."""


class SkippedNightWarning(InputWarning):
    """A night could not be used, and the work went on without it. The command then exits with status 1."""


class CollapseWarning(UserWarning):
    """Every epoch has come to look alike to an encoder."""


class LostSignalWarning(InputWarning):
    """A signal that the model reads was absent or unusable, and the result goes without it."""


class UnfamiliarWarning(InputWarning):
    """A recording is far from those that the head was fitted on, so its result may be wrong however confident."""
