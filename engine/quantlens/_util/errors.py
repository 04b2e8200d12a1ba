"""The failures that users are told about. Anything else is a bug."""


class QuantlensError(Exception):
    """A failure whose message names the cause and the next step."""


class InputError(QuantlensError, ValueError):
    """The call, the model, the data or the recipe is wrong."""


class JobError(QuantlensError, RuntimeError):
    """The input was sound, but the work could not be finished."""


class TimedOut(JobError):
    """A run of the model took too long. Other kernels would too, so nothing tries it again."""


class Cancelled(QuantlensError):
    """The user stopped the work."""
