import pytest

from tests.connectors.forum_exports.builders import build_json_lines, read_threads

AUTHORS = ("Bursar Emeritus", "Will Archivist", "Mark Warden", "night_porter", "IT Support")

REDACTED_BY_TEXT = {
    "Hi Registrar, how do I log in?": "How do I log in?",
    "Hello all,\nIt fails.\nKind regards,\nRegistrar\nFront office": "It fails.",
    "It fails. Thanks, Registrar": "It fails. Thanks",
    "It fails.\n- Registrar": "It fails.",
    "Thanks Registrar, that worked.": "Thanks, that worked.",
    "@registrar you can restart it, cc @usher": "You can restart it",
    "@registrar can you restart it?": "Can you restart it?",
    "@registrar approves these.": "[name removed] approves these.",
    "As in @registrar's answer, wait.": "As in [name removed]'s answer, wait.",
    "Bursar Emeritus booked it, so bursar pays.": (
        "[name removed] booked it, so [name removed] pays."
    ),
    "Will said that Mark has the key.": "[name removed] said that [name removed] has the key.",
    "Ask night_porter or Dr Archivist.": "Ask [name removed] or [name removed].",
    "On 3 May 2026, Registrar wrote:\nIt is shut.": "It is shut.",
    "Write to front.desk+a@example.co.uk.": "Write to [e-mail address].",
    "Ring +44 20 7946 0958, 07700 900123 or (202) 555-0143.": (
        "Ring [telephone number], [telephone number] or [telephone number]."
    ),
    "```\ngit config user.email a@example.com\ncd /home/bursar\n```": (
        "```\ngit config user.email [e-mail address]\ncd /home/user\n```"
    ),
}
PHONE_NUMBERS = (
    *("202.555.0143", "2025550143", "12025550143", "1-800-381-1532", "1 (800) 381-1532"),
    *("+1.202.555.0143", "202 555 0143", "202-555-0143", "+1 202-555-0143", "`202-555-0143`"),
    *("07700900123", "020 7946 0958", "(020) 7946 0958", "020-7946-0958", "+44 (0)20 7946 0958"),
    *("0044 20 7946 0958", "+33.1.99.00.12.34", "01 99 00 12 34", "02 5550 1234"),
)
REDACTED_BY_TEXT |= {f"Ring {number}.": "Ring [telephone number]." for number in PHONE_NUMBERS}
REDACTED_BY_TEXT["Ring 202-555-0143 24 hours a day."] = "Ring [telephone number] 24 hours a day."
UNCHANGED_TEXTS = (
    "At 1700000000 it held 2147483647 items, 5368709120 bytes and $2025550143 in 10.0.19041.1234.",
    "See https://example.com/202-555-0143, on 01.02.2026 or 01-02-2026, for 250 000 000 users.",
    "Will it work? It will, if you mark the box. Mark it twice.",
    "Ask IT Support for the Welcome Pack.\nBest Practices",
    "Put @app.route('/') above it, and the @Inject annotation or @Override below.",
    "Run ssh -p 22 deploy@build.example.com, or clone git@example.com:team/app.git.",
    "Install @types/node and react@18.2.0 from https://example.com/@scope.",
    "Ring extension 4400 about 192.168.100.1000, 2026-01-15, +1.5 or ISBN 978-0-306-40615-7.",
    "Bring these:\n• Passport\n• Visa",
    "```\n@cached\ndef mark(will): ...\n```",
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [*REDACTED_BY_TEXT.items(), *zip(UNCHANGED_TEXTS, UNCHANGED_TEXTS, strict=True)],
)
def test_personal_data_is_redacted_and_other_text_is_unchanged(text, expected):
    author_records = ({"title": "Why?", "author": author} for author in AUTHORS)

    threads, _ = read_threads(build_json_lines({"body": text}, *author_records))

    assert threads[0].opening.text == expected
