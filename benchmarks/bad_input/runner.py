"""Run one input under a CPU time limit, which other load on the machine does not affect."""

import signal
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.bad_input.grammar import RULES, expand_template
from benchmarks.bad_input.targets import FuzzTarget
from pipeline.readers.errors import UnreadableDocument

TIMEOUT_SECONDS = 10.0
INPUT_LENGTH = 6_000  # characters of repetitive input
MIN_MEASURABLE_SECONDS = 0.015  # a quadratic algorithm takes longer than this at `INPUT_LENGTH`
REPOSITORY_ROOT = Path(__file__).parents[2]


class CpuTimeout(BaseException):
    """Derives from `BaseException`, so that a parser's `except Exception` does not catch it."""


@dataclass(frozen=True)
class RunResult:
    seconds: float
    is_rejected: bool = False
    failure: str = ""  # the error type and location, which identify the bug


def raise_timeout(*_: object) -> None:
    raise CpuTimeout


def run_input(
    target: FuzzTarget, data: bytes, timeout_seconds: float = TIMEOUT_SECONDS
) -> RunResult:
    signal.signal(signal.SIGPROF, raise_timeout)
    start, is_rejected, failure = time.process_time(), False, ""
    try:
        signal.setitimer(signal.ITIMER_PROF, timeout_seconds)
        try:
            target.run_parser(data)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except UnreadableDocument as error:
        is_rejected = True
        failure = "" if error.reason.isprintable() else "Unprintable error message"
    except (Exception, CpuTimeout) as error:
        failure = f"{type(error).__name__} at {format_error_location(error)}"
    return RunResult(time.process_time() - start, is_rejected, failure)


def format_error_location(error: BaseException) -> str:
    """Return `path:line` of the innermost traceback frame in this repository."""
    frames = traceback.extract_tb(error.__traceback__)
    project_frames = [
        frame
        for frame in frames
        if frame.filename != __file__ and "site-pack" not in frame.filename
    ]
    last_frame = [
        frame for frame in project_frames if Path(frame.filename).is_relative_to(REPOSITORY_ROOT)
    ][-1]
    return f"{Path(last_frame.filename).relative_to(REPOSITORY_ROOT)}:{last_frame.lineno}"


def generate_repetition(target: FuzzTarget, rng: Random) -> tuple[str, str, str]:
    """Return (prefix, fragment, suffix) for an input that repeats the fragment.

    Half of the fragments are truncated, so that they leave tags unclosed.
    """
    rule = rng.choice((target.repeat_rule, target.repeat_rule, "punct", "word", "token"))
    fragment = expand_template(rng.choice(RULES[rule]), rng)[:200]
    if rng.random() < 0.5:
        fragment = fragment[: rng.choice((1, 1, 2, 3, 5, 12))]
    prefix = expand_template(rng.choice(("", "«token»", "«word»", f"«{target.repeat_rule}»")), rng)[
        :200
    ]
    return prefix, fragment or " ", expand_template(rng.choice(("", "«word»", "«punct»x")), rng)


def check_time_complexity(target: FuzzTarget, prefix: str, fragment: str, suffix: str) -> RunResult:
    """Report a failure if an input 4 times as long takes over 9 times as long to parse.

    A linear-time parser takes 4 times as long, and a quadratic-time parser 16 times.
    """

    def run_with_length(length: int, timeout_seconds: float = TIMEOUT_SECONDS) -> RunResult:
        return run_input(
            target,
            target.wrap_text(prefix + fragment * (length // len(fragment)) + suffix),
            timeout_seconds,
        )

    short_result = run_with_length(INPUT_LENGTH, 2)
    if (
        short_result.failure
        or short_result.seconds < MIN_MEASURABLE_SECONDS
        or short_result.seconds < 6 * run_with_length(INPUT_LENGTH // 4).seconds
    ):
        return short_result
    long_result = run_with_length(4 * INPUT_LENGTH, 9 * short_result.seconds)
    # Retry once, because a garbage collection may have slowed the first run.
    return (
        run_with_length(4 * INPUT_LENGTH, 9 * short_result.seconds)
        if long_result.failure
        else long_result
    )
