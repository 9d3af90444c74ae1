"""Checks of settings. They load no library, so a command refuses a bad value at once."""


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Raises an error that lists the choices, unless the value is one of them."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))} (got {value!r})")


def check_positive(**values: float) -> None:
    """Raises an error that names the first setting that is not above zero."""
    for name, value in values.items():
        if not value > 0:
            raise ValueError(f"{name} must be positive (got {value!r})")


def check_share(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1 (got {value})")


def check_amount(amount: object) -> None:
    share = isinstance(amount, float) and 0 < amount <= 1
    count = isinstance(amount, int) and not isinstance(amount, bool) and amount > 0
    if not (amount is None or share or count):
        raise ValueError(
            f"labels must be a share such as 0.01, or a count such as 40 (got {amount!r})"
        )


def check_precision(precision: float) -> None:
    if not 0 < precision < 1:
        raise ValueError(f"precision must be between 0 and 1, such as 0.95 (got {precision})")
