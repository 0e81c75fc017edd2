"""Small random mutations of byte strings and of parsed JSON."""

from random import Random
from typing import Any

from benchmarks.bad_input.grammar import expand_template

EDGE_CASE_VALUES: tuple[Any, ...] = (
    *(None, True, 0, -1, 1.5, 2**63, 10**400, 1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud800", "²", "nan", "1e999", "9" * 5000, "http://[", "../a"),
    *("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", "31/02/2026"),
    *([], {}, [None], [[]], [{}], ["a"], {"id": []}),
)


def mutate_bytes(data: bytes, rng: Random) -> bytes:
    """Return `data` with a few byte ranges replaced, deleted or repeated."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice((1, 1, 1, 2, 8, 60))
        fragment = data[start:end]
        replacement = rng.choice(
            (rng.randbytes(len(fragment)), b"\xff" * len(fragment), b"", fragment * 3)
        )
        data = data[:start] + replacement + data[end:]
    return data


def mutate_json(value: Any, rng: Random) -> Any:
    """Return a copy of `value` with one item, at any depth, replaced or deleted."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.08:
        if isinstance(value, str) and rng.random() < 0.4:
            return expand_template(rng.choice(("«text»", "«html»", "«md»")), rng)
        return rng.choice(EDGE_CASE_VALUES)
    copy: Any = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = mutate_json(copy[key], rng)
    return copy
