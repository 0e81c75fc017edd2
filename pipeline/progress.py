"""How long-running work reports to its caller: progress callbacks and per-step results."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

# Called with a description of the activity, the completed count and the total count.
type ProgressCallback = Callable[[str, int, int], None]


def ignore_progress(activity: str, done: int, total: int) -> None:
    """Do nothing; the default `ProgressCallback`."""


@dataclass
class StepResult:
    output_count: int = 0
    dropped: list[str] = field(default_factory=list)  # a description of each dropped item


@dataclass
class StepReport:
    """What each pipeline step kept and dropped; printed by `--explain`."""

    steps: dict[str, StepResult] = field(default_factory=dict)

    def record_step(self, name: str, *, output_count: int, dropped: Iterable[str] = ()) -> None:
        self.steps[name] = StepResult(output_count, list(dropped))

    def merge(self, other: StepReport) -> None:
        """Add the results of `other`, which is the report for another document."""
        for name, step in other.steps.items():
            total = self.steps.setdefault(name, StepResult())
            total.output_count += step.output_count
            total.dropped += step.dropped

    def format_lines(self) -> list[str]:
        """Format the steps in the order of the digit that starts each name."""
        lines = []
        for name, step in sorted(self.steps.items(), key=lambda item: item[0][0]):
            lines.append(f"{name}: kept {step.output_count}, dropped {len(step.dropped)}")
            lines += [f"    - {text}" for text in step.dropped]
        return lines
