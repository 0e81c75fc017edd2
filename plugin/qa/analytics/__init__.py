"""Query analytics: question groups, entry popularity, unanswered questions and notes."""
