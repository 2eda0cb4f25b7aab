"""Errors whose message is written for the user."""

from collections.abc import Collection


class EmdError(Exception):
    """A failure after work has started. The message is written for the user."""

    exit_status = 1


class InputError(EmdError):
    """A setting or a file that cannot be used as given."""

    exit_status = 2


def require_input(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless `condition` is true."""
    if not condition:
        raise InputError(message)


def require_choice(key: str, value: object, choices: Collection[str]) -> None:
    require_input(value in choices, f"{key} must be one of {', '.join(choices)}; got {value!r}")


def require_at_least(key: str, value: float, minimum: float) -> None:
    require_input(minimum <= value < float("inf"), f"{key} must be at least {minimum}; got {value}")


def require_positive(key: str, value: float) -> None:
    require_input(0 < value < float("inf"), f"{key} must be above 0; got {value}")


def require_probability(key: str, value: float) -> None:
    require_input(0 < value < 1, f"{key} must lie strictly between 0 and 1; got {value}")
