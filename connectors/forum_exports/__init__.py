"""Parsers that convert forum and chat export files to threads, with personal data redacted."""
