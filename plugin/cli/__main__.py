"""Entry point for `python -m plugin.cli`, which `faqgen serve` uses to start its workers."""

from plugin.cli import main

main(prog_name="faqgen")
