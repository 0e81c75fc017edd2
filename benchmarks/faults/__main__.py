"""Run a benchmark in its own process group, which ends with this process, even on SIGKILL."""

import os
import sys

from plugin.server.supervisor import run_child_process

liveness_read_fd, liveness_write_fd = os.pipe()
command = [sys.executable, "-u", "-m", "benchmarks.faults.cli", *sys.argv[1:]]
try:
    sys.exit(run_child_process(command, liveness_read_fd, quiet=False) != "exit status 0")
except KeyboardInterrupt:
    sys.exit(130)
