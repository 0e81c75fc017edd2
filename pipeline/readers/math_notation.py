"""Writes superscripts, fractions and roots in linear notation."""

import re
from collections.abc import Iterable

_SUPERSCRIPT = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_SIMPLE_OPERAND = re.compile(r"[$€£]?[\w.,]+%?|\([^()]*\)")


def convert_to_superscript(text: str) -> str:
    """Convert digits and signs to Unicode superscripts, so that 10³ does not become 103."""
    return text if any(character.isalpha() for character in text) else text.translate(_SUPERSCRIPT)


def format_operand(expression: str) -> str:
    """Return `expression`, in parentheses unless it is a single number or name."""
    expression = expression.strip()
    is_simple = not expression or _SIMPLE_OPERAND.fullmatch(expression)
    return expression if is_simple else f"({expression})"


def format_fraction(numerator: str, denominator: str) -> str:
    return f"{format_operand(numerator)}/{format_operand(denominator)}"


def format_scripts(base: str, subscript: str, superscript: str) -> str:
    """Return `base` with its scripts in linear notation, such as "10³" or "x_i^(n+1)"."""
    if subscript.strip():
        base += f"_{format_operand(subscript)}"
    if re.fullmatch(r"[-+−]?[0-9]*", superscript := superscript.strip()):
        return base + convert_to_superscript(superscript)
    return f"{base}^{format_operand(superscript)}"


def format_root(radicand: str, degree: str) -> str:
    return f"{format_scripts('', '', degree)}√{format_operand(radicand)}"


def join_math_terms(terms: Iterable[str]) -> str:
    """Concatenate `terms`, separating a fraction from a digit or letter next to it ("1 1/2")."""
    segments = [""]
    for term in filter(None, terms):
        previous = segments[-1]
        is_adjacent = previous[-1:].isalnum() and term[0].isalnum()
        segments.append(f" {term}" if is_adjacent and "/" in previous + term else term)
    return "".join(segments)
