"""The benchmark environment: all platform drivers, and a cluster with two processes per kind."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from benchmarks.faults.cluster import Cluster, start_cluster
from benchmarks.faults.documents import PlatformDriver, RequestFactory
from benchmarks.faults.fault_injection import FaultInjector
from benchmarks.faults.platforms import (
    ConfluenceDriver,
    GenericWebhookDriver,
    SlackDriver,
    UploadDriver,
    WordPressDriver,
)

REQUEST_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class BenchmarkEnvironment:
    cluster: Cluster
    fault_injector: FaultInjector
    platforms: dict[str, PlatformDriver]  # keyed by document source
    confluence: ConfluenceDriver

    def send_request(self, build_request: RequestFactory, request_index: int) -> int | None:
        """Send to the web processes round-robin. Return the status, or None without a response."""
        request, web_urls = build_request(), self.cluster.web_urls
        host = urlsplit(web_urls[request_index % len(web_urls)]).netloc
        # Use one connection per request, as the platforms do. A shared pool is slow under load.
        try:
            with closing(HTTPConnection(host, timeout=REQUEST_TIMEOUT_SECONDS)) as connection:
                connection.request("POST", request.path, request.body, dict(request.headers))
                return connection.getresponse().status
        except OSError, HTTPException:
            return None


@contextmanager
def start_environment(seed: int) -> Iterator[BenchmarkEnvironment]:
    """Start the environment. An odd `seed` selects Confluence Cloud, an even one Data Center."""
    fault_injector = FaultInjector(random.Random(seed))
    with ExitStack() as stack:
        confluence = ConfluenceDriver(stack, fault_injector, is_cloud=seed % 2 == 1)
        platforms: dict[str, PlatformDriver] = {
            "slack": SlackDriver(stack, fault_injector),
            "confluence": confluence,
            "wordpress": WordPressDriver(stack, fault_injector),
            "generic": GenericWebhookDriver(stack, fault_injector),
            "upload": UploadDriver(),
        }
        settings = {
            name: value for driver in platforms.values() for name, value in driver.settings.items()
        }
        cluster = stack.enter_context(start_cluster(settings))
        cluster.start_redundant_processes()
        yield BenchmarkEnvironment(cluster, fault_injector, platforms, confluence)
