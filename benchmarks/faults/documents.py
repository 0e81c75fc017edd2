"""A short synthetic document whose versions differ in one number, and the platform interface."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

# The title is part of the model input, so a shared title lets documents share cached outputs.
TITLE = "Staff policy"
DELETED = 0  # a day count that means the page is deleted


@dataclass(frozen=True)
class SyntheticDocument:
    name: str
    platform: str
    day_counts: tuple[int, ...]  # the expense deadline of each version


@dataclass(frozen=True)
class HttpRequest:
    path: str
    body: bytes
    headers: Mapping[str, str]


type RequestFactory = Callable[[], HttpRequest]  # builds a newly signed request for one event


class PlatformDriver(Protocol):
    settings: dict[str, str]

    def apply_change(self, document: SyntheticDocument, day_count: int) -> RequestFactory:
        """Create the version on the platform. The caller sends the returned event to faqgen."""

    def get_source_id(self, document: SyntheticDocument) -> str | None: ...

    def list_published_faqs(self, document: SyntheticDocument) -> list[str] | None:
        """Return the text of each copy of the FAQ, or None if the platform cannot publish."""


def format_deadline(day_count: int) -> str:
    return f"within {day_count} days"


def build_sections(day_count: int) -> dict[str, str]:
    return {
        "Expenses": f"You must submit expense claims {format_deadline(day_count)} of the purchase.",
        "Annual leave": "You can carry over up to five days of annual leave into the next year.",
    }


def render_html(document: SyntheticDocument, day_count: int) -> str:
    """Return the page as HTML. A comment makes its bytes unique, so that it must be parsed."""
    parts = (f"<h2>{name}</h2><p>{text}</p>" for name, text in build_sections(day_count).items())
    return f"<!-- {document.name} -->{''.join(parts)}"


def render_markdown(document: SyntheticDocument, day_count: int) -> str:
    parts = (f"## {name}\n\n{text}\n\n" for name, text in build_sections(day_count).items())
    return f"# {TITLE}\n\n{''.join(parts)}<!-- {document.name} -->\n"
