"""An in-memory platform to which collections can be published."""

import re
from dataclasses import dataclass, field

from connectors.contract import PlatformError, Target

TRAVEL_POLICY = "# Travel\n\n## Hotels\n\nYou can spend up to $150 a night on a hotel room.\n"


@dataclass
class FakeCollectionPlatform:
    """A platform with the targets "hall", "canteen" and "street". Only "street" is public."""

    name = "board"
    label = "Noticeboard"
    target_hint = "Hall, canteen or street"

    entries_by_target: dict = field(default_factory=dict)
    manual_edit_text: str | None = None  # If set, `post` reports this text as a manual edit.
    pending_errors: list = field(default_factory=list)

    def check(self):
        return "the caretaker"

    def find_target(self, name):
        key = name.lower()
        if key not in ("hall", "canteen", "street"):
            raise PlatformError("There is no such board.", permanent=True)
        return Target(key, {"name": key}, f"the {key}", "", public=key == "street")

    def post(self, posting, save_receipt):
        if self.pending_errors:
            raise self.pending_errors.pop()
        if self.manual_edit_text is not None:
            posting.rescue(self.manual_edit_text)
        self.entries_by_target[posting.place["name"]] = posting.entries

    def get_answer_numbers(self, target_name):
        """Return the first number in each answer that is published at `target_name`."""
        return [
            re.search(r"\d+", entry.faq.answer)[0] for entry in self.entries_by_target[target_name]
        ]
