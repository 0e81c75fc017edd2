"""The passage index: writing it, and searching it by keyword and by embedding."""
