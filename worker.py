"""The RQ worker: `python worker.py` is `faqgen worker`."""

import sys

from plugin.cli import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]], prog_name="faqgen")
