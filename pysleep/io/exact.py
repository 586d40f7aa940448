"""Rates and times as exact fractions, so that nothing drifts over a night."""

import math
from fractions import Fraction
from numbers import Rational, Real

from pysleep.errors import InputError

Number = float | Fraction

# A float is taken for the simple fraction that it rounds: 0.1 is 1/10, and 128 / 1.001 is 128000/1001.
_LARGEST_DENOMINATOR = 10**7
_LARGEST_PART = 2**62


def exact(value: Number, name: str) -> Fraction:
    """`value` as a fraction. `name` says what it is, for the error."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number that is not negative, not {value!r}")
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    # Through its text, so that a float32 stands for the decimal that it was made from.
    return Fraction(str(value)).limit_denominator(_LARGEST_DENOMINATOR)


def parts(value: Number, name: str) -> tuple[int, int]:
    """The numerator and denominator, as the extension takes them."""
    fraction = exact(value, name)
    if max(fraction.numerator, fraction.denominator) > _LARGEST_PART:
        raise InputError(f"{name} has too many digits: {value!r}")
    return fraction.numerator, fraction.denominator
