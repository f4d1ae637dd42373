"""The error that users can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, message or setting is unusable. The text names it and says why."""


def missing_extra(needs: str, extra: str) -> InputError:
    return InputError(f"{needs}: in a checkout of sparse4d_ros, run pip install '.[{extra}]'")


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """An error for a misspelt name, with the nearest valid one."""
    by_lower_case = {one.lower(): one for one in valid}
    name = name[:200]  # comparing takes time in the square of the length
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.0)
    hint = f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
    return InputError(f"unknown {kind} '{name}'{hint}")
