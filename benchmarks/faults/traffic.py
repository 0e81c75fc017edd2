"""Send the scheduled events. Each is retried until it is acknowledged, as a platform would do."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.faults.documents import RequestFactory
from benchmarks.faults.environment import BenchmarkEnvironment
from benchmarks.faults.schedule import ScheduledChange

MAX_ATTEMPTS = 60  # one per second


@dataclass
class TrafficGenerator:
    environment: BenchmarkEnvironment
    acknowledgements: list[bool] = field(default_factory=list)  # one per scheduled delivery
    write_event_acknowledgements: list[bool] = field(default_factory=list)
    failed_attempts: Counter[str] = field(default_factory=Counter)
    timers: list[threading.Timer] = field(default_factory=list)
    request_counter: itertools.count[int] = field(default_factory=itertools.count)

    def run_schedule(self, changes: Sequence[ScheduledChange]) -> None:
        start = time.monotonic()
        for change in changes:
            time.sleep(max(0, start + change.offset_seconds - time.monotonic()))
            build_request = self.environment.platforms[change.document.platform].apply_change(
                change.document, change.day_count
            )
            for delay in change.delays:
                self.schedule_delivery(delay, build_request, self.acknowledgements)
            self.send_write_events()
        for timer in self.timers:
            timer.join()

    def send_write_events(self) -> None:
        """Deliver the Confluence events that faqgen's own writes have caused."""
        for build_request in self.environment.confluence.drain_write_events():
            self.schedule_delivery(0, build_request, self.write_event_acknowledgements)

    @property
    def is_idle(self) -> bool:
        return not any(timer.is_alive() for timer in self.timers)

    def schedule_delivery(
        self, delay: float, build_request: RequestFactory, acknowledgements: list[bool]
    ) -> None:
        timer = threading.Timer(
            delay, lambda: acknowledgements.append(self.deliver_event(build_request))
        )
        timer.daemon = True
        timer.start()
        self.timers.append(timer)

    def deliver_event(self, build_request: RequestFactory) -> bool:
        for _ in range(MAX_ATTEMPTS):
            status = self.environment.send_request(build_request, next(self.request_counter))
            if status in (200, 202):
                return True
            self.failed_attempts[str(status or "no response")] += 1
            time.sleep(1)
        return False
