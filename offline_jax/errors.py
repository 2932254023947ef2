"""Errors that the command line prints without a traceback."""


class InputError(ValueError):
    """Data, settings or a path that cannot be used. The message names the cause and the remedy."""


class DivergenceError(RuntimeError):
    """Training produced a NaN or an infinity."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
