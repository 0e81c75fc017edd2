"""Redacts names, email addresses and phone numbers from a thread, and keeps the text readable.

Names are found in two ways: by matching the users that the export lists, and by their position in
greetings and signatures, which also covers unlisted people.
"""

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

from connectors.forum_exports.markup import CODE_FENCE
from pipeline.lang.en.greetings import (
    ADDRESSEE_REGEX,
    HELLO_REGEX,
    INFORMAL_THANKS_REGEX,
    THANKS_REGEX,
    TIME_OF_DAY_REGEX,
)
from pipeline.mining.types import NAME_PLACEHOLDER, Post, Thread

# The markers are control characters, which normalized text cannot contain.
PERSON_MARKER = "\0"  # replaces a name or a mention
VERBATIM_MARKER = "\1"  # delimits the index of a URL or code span that is restored afterwards

NOT_A_NAME = (
    r"(?!(?:I|It|Is|In|If|So|The|This|That|For|Very|Again|Yes|No|How|What|Why|When|Where|Who|Can"
    r"|Does|Do|We|You|My|Any|Anyone|Please|Thanks|Much|World|Works|Fixed|Done|Solved)\b)"
)
CAPITALIZED_WORD = rf"{NOT_A_NAME}[A-ZÀ-Þ][a-zß-ž]+(?:[-'’]?[A-Z][a-zß-ž]+)?"
HONORIFIC = r"(?:\b(?:Dr|Prof|Professor|Mrs?|Ms)\.? )?"
SHORT_NAME = rf"(?:{PERSON_MARKER}|{CAPITALIZED_WORD})"
FULL_NAME = rf"{HONORIFIC}{SHORT_NAME}(?: (?:and )?(?:{SHORT_NAME}|[A-HJ-Z]\b)){{0,2}}"
GROUP_ADDRESSEE = rf"(?i:{ADDRESSEE_REGEX}|everybody|guys|y'all|people|friends)"
SALUTATION = rf"(?i:{HELLO_REGEX}|hiya|dear|greetings|good {TIME_OF_DAY_REGEX}|morning(?=,| all))"
THANKS_PHRASE = (
    rf"(?i:(?:{THANKS_REGEX})(?: a lot| so much| again| in advance)?|{INFORMAL_THANKS_REGEX})"
)
FAREWELL = (
    r"(?i:(?:(?:best|kind|warm) )?regards|best wishes|all the best|sincerely|(?:best|yours)(?=,)"
    r"|hope (?:this|that) helps)"
)
CLAUSE_END = r"(?: ?[,!.:;]+(?: |$)| [-–—]+ |$)"
DASH = r"[-–—~]+ ?"

NAMED_GREETING = re.compile(
    rf"^{SALUTATION}(?:,? (?:{GROUP_ADDRESSEE}|{FULL_NAME}){CLAUSE_END}|,? {PERSON_MARKER} "
    rf"| [a-z]+[,!](?: |$)|{CLAUSE_END})"
)
QUOTE_ATTRIBUTION = re.compile(
    rf"(?:> ?)?(?:On .{{6,120}} wrote|{PERSON_MARKER} (?:wrote|said)"
    r"|Originally posted by .{1,60}):"
)
# A mention at the start of a line is a vocative, unless a predicate follows: "@lead approves".
PREDICATE_START = (
    r"(?:also |already |usually )?(?:(?:is|was|has|had|can|will|should|would|could|might|may|does"
    r"|did)(?:n['’]t)? (?!(?:you|I|we|it|this|that|there|they)\b)(?![^.!?]{0,300}\?)"
    r"|(?:said|wrote|told|made|gave|and|or|from|in \w+ (?:can|is|has)|looks after|works (?:in|on)"
    r"|(?:know|own|handle|manage|run|approve|say|give|keep|think|need|want|lead|take|deal|sign"
    r"|suggest|explain|maintain)s|(?!need|agreed)[a-z]{3,}ed)\b(?! (?:it|that|now)\b))"
)
UNPUNCTUATED_VOCATIVE = re.compile(rf"^{PERSON_MARKER} (?!{PREDICATE_START}|[-–—,:])")
LEADING_VOCATIVE = re.compile(rf"^{PERSON_MARKER}{CLAUSE_END}")
NAMED_THANKS = re.compile(
    rf"\b({THANKS_PHRASE}|(?i:sorry|welcome|congrats)(?=,| {PERSON_MARKER})),? "
    rf"(?:{FULL_NAME}(?=[,!.:;)]| for\b| [-–—]|$)|{PERSON_MARKER}(?!['’]))"
)
TRAILING_NAME = re.compile(
    rf",? ?\(?\b(?i:cc|fyi):? {PERSON_MARKER}\)?[.]?$|, {PERSON_MARKER}(?=[.!?]*$)"
    rf"|(?<=[.!?]) (?:{DASH}{SHORT_NAME}|{PERSON_MARKER}|{FAREWELL},? {FULL_NAME}\.?)$"
)
CLOSING_LINE = re.compile(rf"(?:{THANKS_PHRASE}|{FAREWELL})[,.!]*|--")
SIGN_OFF_LINE = re.compile(
    rf"(?:{DASH})?{PERSON_MARKER}|{FAREWELL},? {FULL_NAME}\.?|Sent from my .{{1,30}}"
)
SIGNATURE_LINE = re.compile(rf"(?:{DASH}|• )?{FULL_NAME}\.?(?:(?:,| \|) .{{1,40}})?")
MAX_SIGNATURE_LINES = 4

NAME_TOKEN = re.compile(r"[^\W_]+(?:(?:[._-]+|['’](?=[^\W\d_]{3}))[^\W_]+)*")
MAX_NAME_WORDS = 5
PERSON_PREFIX = re.compile(
    r"\b(?:ask(?:ed|ing)?|ping(?:ed)?|dm|cc|tell|told|thanks|thank you|according to"
    r"|(?:talk(?:ed)?|speak|spoke|reach out) (?:to|with)|(?:check|agree) with) $",
    re.IGNORECASE,
)
PERSON_SUFFIX = re.compile(
    r"['’]s (?:answer|comment|reply|post|suggestion|point|team)\b| (?:said|says|wrote|mentioned"
    r"|suggest(?:ed|s)|pointed|told|knows|thinks|approves|is (?:right|away|out|on leave))\b"
)
DETERMINER_PREFIX = re.compile(r"\b(?:the|an?|my|your|our|this|each|any) $", re.IGNORECASE)
SENTENCE_START = re.compile(r"(?:^|[.!?:•] |[\"“(])$")

EMAIL_PLACEHOLDER = "[e-mail address]"
EMAIL_ADDRESS = re.compile(
    r"(?:mailto:)?(?<![\w.+%-])[\w+][\w.+%'-]{0,63}(?:@|%40| ?[\[(]at[\])] ?)"
    r"(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}\b"
)
PHONE_PLACEHOLDER = "[telephone number]"
# Matches only phone number formats that cannot be an amount, a date, a version or an IP address.
FORMATTED_PHONE_NUMBER = re.compile(
    # North American format. It is distinctive enough to match even next to another number.
    r"(?<![\w+-])(?<!\d\.)(?:\+?1[ .-]?)?(?:\([2-9]\d\d\)[ -]?\d{3}[ .-]?|[2-9]\d\d[ -]\d{3}-"
    r"|[2-9]\d\d\.\d{3}\.)\d{4}(?![^\Wx]|[.-]\d)"
    r"|(?<![\w.+/-])(?<!\d )(?:(?:\+|00(?=\d{1,3} ))[1-9](?:[ ()-]{0,2}\d){9,14}"  # international
    r"|\+[1-9]\d{0,2}(?:\.\d{1,4}){3,5}"
    r"|(?:1 )?[2-9]\d\d [2-9]\d\d \d{4}"  # North American, with spaces
    r"|(?:0[1-9]\d{1,3}[ -]|\(0[1-9]\d{0,3}\) ?)\d{3,4}[ -]?\d{3,4}"  # with a trunk prefix
    r"|0[1-9](?: \d{4} \d{4}|(?:[ .]\d\d){4}))(?![\w/]|[ .,-]\d)"
)
# Digits without separators. Amounts, sizes and the 32-bit integer limits are excluded.
UNFORMATTED_PHONE_NUMBER = re.compile(
    r"(?<![\w.+/=#$£€-])(?!214748364[78]|429496729[56])(?:1?[2-9]\d\d[2-9]\d{6}|0[1-9]\d{8,9})"
    r"(?![\w/]|[.,-]\d| (?:bytes|rows|ms)\b)"
)
REMOTE_LOGIN_PREFIX = re.compile(
    r"(?:\b(?:ssh|sftp|ssh-copy-id)(?: +-\w+(?: +[^\s-]\S*)?)* +|://(?:\S*:)?)$"
)
NON_EMAIL_IDENTIFIER = re.compile(r"git@|.*@\dx\.|.*\.(?:service|timer|socket)$")
MENTION = re.compile(r"(?<![\w@=\\])@(?>[^\W_](?:[\w.-]{0,60}\w)?)(?![(@]|/\w)")
CODE_ANNOTATION = re.compile(  # Java, Python, CSS and documentation comments
    r"@(?:override|deprecated|test|autowired|property|staticmethod|classmethod|dataclass|media"
    r"|import|font-face|keyframes|params?|returns?|throws|latest|[\d.]+(?:[ap]m)?)",
    re.IGNORECASE,
)
CODE_NOUN_SUFFIX = re.compile(
    r" (?:decorator|annotation|directive|attribute|macro|rule|syntax)s?\b"
)
CODE_OR_URL = re.compile(r"`([^`\n]+)`|(https?://\S+)")
LOGIN_NAME = re.compile(r"(?:(?<=/home/)|(?<=[/\\]Users[/\\]))[\w.-]+|(?<![\w.-])[\w.-]+(?=@\w)")
CODE_SYNTAX = re.compile(r" (?:<-|=|::|\$) |\b[a-z]{3,}[A-Z]\w* (?:@|\")")
PERSON_LIST = re.compile(rf"{HONORIFIC}{PERSON_MARKER}(?:(?:,? | and | & |-){PERSON_MARKER})*")

# Words in the names of accounts that do not belong to one person.
ROLE_WORDS = frozenset(
    """
    account accounts admin administrator anon anonymous app asker assistant bot colleague community
    contractor customer deleted designer desk dev developer engineer everyone facilities finance
    guest help helpdesk hr info instructor it lead legal manager marketing member mod moderator new
    office ops owner payroll people professor reviewer root sales security service slackbot someone
    staff starter student support system ta teacher team test the tutor unknown user
    """.split()  # noqa: SIM905
)
CALENDAR_WORDS = frozenset(
    """
    january march april may june july august monday friday sunday summer autumn winter spring
    """.split()  # noqa: SIM905
)
# Personal names that occur more often as ordinary words.
AMBIGUOUS_NAME_WORDS = CALENDAR_WORDS | frozenset(
    """
    a al amber an and angel archer art ash baker ball banks bar bay bear bell berry best bill bird
    bishop black block blue bond book booth branch bridge brook brown buck bud bush butler can carol
    carter case cash chance chase chip christian church clay cliff close cloud cook cooper cross
    crystal daily dash data dawn day de dean del der do dot drew duke early east edge eve faith
    field fields fish fisher flag forest fox frank free french frost gates gay gene glass go gold
    good grace grant gray green grey guy hall hand hardy he head high hill holder holly hope house
    hunt hunter i in iris ivy jack jade job joy just key king kit knight la lake lamb lane large law
    le light lily link little lock long love low ma major man mark marks mason master matt max me
    miles miller mills min moon more my net nick no noble north of on or page park parks pat
    patience pay pearl penny pin pool pop porter post power powers price prince rain ram ray read
    reed rice rich ring river rob rock rose ruby rush rust sage salt sandy sharp short silver sky
    small smart snow so spark stack star sterling stone storm story street strong sue sun swift to
    tower true van violet von walker wall ward water waters way weeks well wells west white will win
    wolf wood woods work you young
    """.split()  # noqa: SIM905
)


class NameDetector:
    """Finds the names of an export's users in text."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.full_names: set[tuple[str, ...]] = set()
        self.given_names: set[str] = set()  # matched in any case
        self.family_names: set[str] = set()  # matched when capitalized
        self.aliases: set[str] = set()  # matched only where the context indicates a person
        self.add_names(*names)

    def add_names(self, *names: str) -> None:
        for words in filter(None, map(tokenize_name, names)):
            self.full_names.add(words)
            if not ROLE_WORDS.intersection(words):
                self.given_names.add(words[0])
                self.family_names.update(words[1:])

    def add_aliases(self, *aliases: str) -> None:
        """Add user names that may also be ordinary words, such as "docker" or "the cloud"."""
        for words in filter(None, map(tokenize_name, aliases)):
            is_handle = len(words) == 1 and re.search(r"_|[a-z]{3}\d\d", words[0])
            (self.given_names if is_handle else self.aliases).add(" ".join(words))

    def is_known(self, word: str) -> bool:
        word = word.lower()
        return word in self.given_names or word in self.family_names or word in self.aliases

    def find_spans(self, line: str, participants: Set[str]) -> Iterator[tuple[int, int]]:
        """Yield the start and end offsets of each name in `line`.

        `participants` contains the lowercase aliases of the thread's authors.
        """
        if not (self.full_names or self.given_names or self.aliases):
            return
        words, index = list(NAME_TOKEN.finditer(line)), 0
        while index < len(words):
            length = self.match_full_name(words[index : index + MAX_NAME_WORDS])
            if length := length or int(self.is_name(words[index], participants)):
                yield words[index].start(), words[index + length - 1].end()
            index += length or 1

    def match_full_name(self, words: list[re.Match[str]]) -> int:
        """Return the word count of the multi-word name at the start of `words`, or 0."""
        lowercase_words = tuple(word[0].lower() for word in words)
        for length in range(len(words), 1, -1):
            name = lowercase_words[:length]
            if name in self.full_names or (self.aliases and " ".join(name) in self.aliases):
                original_text = words[0].string[words[0].start() : words[length - 1].end()]
                is_ambiguous = name not in self.full_names or AMBIGUOUS_NAME_WORDS.issuperset(name)
                if original_text.istitle() or not is_ambiguous:
                    return length
        return 0

    def is_name(self, match: re.Match[str], participants: Set[str]) -> bool:
        """Return whether the single word `match` is used as a person's name in its context."""
        word, lowercase = match[0], match[0].lower()
        if not self.is_known(lowercase) or len(word) < 2 or word.isdigit():
            return False
        before = match.string[max(0, match.start() - 24) : match.start()]
        has_person_context = PERSON_PREFIX.search(before) or PERSON_SUFFIX.match(
            match.string, match.end()
        )
        if DETERMINER_PREFIX.search(before) and (
            lowercase in AMBIGUOUS_NAME_WORDS or not word.istitle()
        ):
            return False
        if lowercase in AMBIGUOUS_NAME_WORDS or len(word) == 2:
            is_capital_ambiguous = lowercase in CALENDAR_WORDS or (
                lowercase in AMBIGUOUS_NAME_WORDS and SENTENCE_START.search(before)
            )
            is_known_person = lowercase in self.given_names or lowercase in participants
            return word.istitle() and bool(
                has_person_context or (is_known_person and not is_capital_ambiguous)
            )
        if lowercase in self.given_names or lowercase in participants:
            return True
        return bool(has_person_context) or (lowercase in self.family_names and word.istitle())


def tokenize_name(name: str) -> tuple[str, ...]:
    """Return the lowercase words of `name`, without a title or a suffix such as "(she/her)".

    Return an empty tuple for a role account such as "IT desk".
    """
    name = re.split(r"[(|\[@]| [-–] ", name[:200].lstrip("@"))[0].lower()
    family, comma, given = name.partition(",")
    words = tuple(NAME_TOKEN.findall(f"{given} {family}" if comma else name))
    words = words[1:] if words[:1] in (("dr",), ("prof",), ("mr",), ("ms",), ("mrs",)) else words
    return () if ROLE_WORDS.issuperset(words) else words[:MAX_NAME_WORDS]


def redact_thread(thread: Thread, names: NameDetector, authors: Iterable[str] = ()) -> Thread:
    participants = {author.lower() for author in authors}

    def redact_post(post: Post) -> Post:
        return replace(post, text=redact_text(post.text, names, participants))

    replies = tuple(reply for reply in map(redact_post, thread.replies) if reply.text)
    title = redact_text(thread.title, names, participants)
    return replace(thread, title=title, opening=redact_post(thread.opening), replies=replies)


def redact_text(text: str, names: NameDetector, participants: Set[str]) -> str:
    lines, verbatim_spans, in_code = [], [], False

    def replace_with_marker(match: re.Match[str]) -> str:
        verbatim_spans.append(redact_verbatim(match[1] or match[2], names))
        return f"{VERBATIM_MARKER}{len(verbatim_spans) - 1}{VERBATIM_MARKER}"

    for line in text.split("\n"):
        in_code ^= line == CODE_FENCE
        if in_code or line == CODE_FENCE:
            verbatim_spans.append(redact_verbatim(line, names))
            lines.append(f"{VERBATIM_MARKER}{len(verbatim_spans) - 1}{VERBATIM_MARKER}")
        else:
            prose = redact_emails_and_logins(CODE_OR_URL.sub(replace_with_marker, line), names)
            for pattern in (FORMATTED_PHONE_NUMBER, UNFORMATTED_PHONE_NUMBER):
                prose = pattern.sub(PHONE_PLACEHOLDER, prose)
            lines.append(mark_people(prose, names, participants))
    body_lines = filter(None, map(strip_named_greetings, strip_signature(lines)))
    text = "\n".join(body_lines).replace(PERSON_MARKER, NAME_PLACEHOLDER)
    return re.sub(
        rf"{VERBATIM_MARKER}(\d+){VERBATIM_MARKER}",
        lambda match: verbatim_spans[int(match[1])],
        text,
    )


def redact_emails_and_logins(line: str, names: NameDetector) -> str:
    def replace_email(match: re.Match[str]) -> str:
        before, after = line[max(0, match.start() - 80) : match.start()], line[match.end() :][:2]
        if (
            REMOTE_LOGIN_PREFIX.search(before)
            or re.match(r":[\w/~]", after)
            or NON_EMAIL_IDENTIFIER.match(match[0])
        ):
            return match[0]
        return EMAIL_PLACEHOLDER

    if not any(indicator in line for indicator in ("@", "%40", "at]", "at)", "/home/", "Users")):
        return line
    line = EMAIL_ADDRESS.sub(replace_email, line)
    return LOGIN_NAME.sub(lambda match: "user" if names.is_known(match[0]) else match[0], line)


def redact_verbatim(code: str, names: NameDetector) -> str:
    """Redact code or a URL. A single-word name is kept, because it is likely an identifier."""
    code = redact_emails_and_logins(code, names)
    if not code.startswith(("http://", "https://")):
        code = FORMATTED_PHONE_NUMBER.sub(PHONE_PLACEHOLDER, code)
    code = MENTION.sub(
        lambda match: "@someone" if is_known_mention(match[0], names) else match[0], code
    )
    for start, end in reversed(list(names.find_spans(code, frozenset()))):
        if " " in code[start:end]:
            code = f"{code[:start]}{NAME_PLACEHOLDER}{code[end:]}"
    return code


def is_known_mention(mention: str, names: NameDetector) -> bool:
    return names.is_known(mention[1:]) and not CODE_ANNOTATION.fullmatch(mention)


def mark_people(line: str, names: NameDetector, participants: Set[str]) -> str:
    """Replace each name and mention in `line` with PERSON_MARKER."""

    def replace_mention(match: re.Match[str]) -> str:
        return (
            match[0]
            if is_code_mention(match) and not is_known_mention(match[0], names)
            else PERSON_MARKER
        )

    segments, offset = [], 0
    for start, end in names.find_spans(line, participants):
        segments += [line[offset:start].removesuffix("@"), PERSON_MARKER]
        offset = end
    text = PERSON_LIST.sub(
        PERSON_MARKER, MENTION.sub(replace_mention, "".join([*segments, line[offset:]]))
    )
    return UNPUNCTUATED_VOCATIVE.sub(f"{PERSON_MARKER}, ", text) if line.startswith("@") else text


def is_code_mention(mention: re.Match[str]) -> bool:
    """Return whether `mention` is unformatted code, as in "the @Inject annotation"."""
    line, (start, end) = mention.string, mention.span()
    if CODE_ANNOTATION.fullmatch(mention[0]) or CODE_NOUN_SUFFIX.match(line, end):
        return True
    is_in_code = CODE_SYNTAX.search(line, max(0, start - 80), end + 80)
    return bool(is_in_code) and mention[0][1].isupper()


def strip_signature(lines: list[str]) -> list[str]:
    """Remove a closing line such as "Regards," and the name and job title below it."""
    if len(lines) < 2:
        return lines
    for index in range(max(1, len(lines) - MAX_SIGNATURE_LINES - 1), len(lines) - 1):
        is_short = all(len(line) < 50 for line in lines[index + 1 :])
        if (
            is_short
            and CLOSING_LINE.fullmatch(lines[index])
            and SIGNATURE_LINE.fullmatch(lines[index + 1])
        ):
            return lines[:index]
    *body, penultimate, last = lines
    has_farewell = re.search(rf"\b(?:{THANKS_PHRASE}|{FAREWELL}),$", penultimate)
    if has_farewell and SIGNATURE_LINE.fullmatch(last):
        return [*body, f"{penultimate[:-1]}."]
    ends_prose = penultimate.endswith((".", "?", "!")) and not re.match(rf"{DASH}|•", penultimate)
    return lines[:-1] if ends_prose and re.fullmatch(rf"(?:{DASH}|• ){FULL_NAME}", last) else lines


def strip_named_greetings(line: str) -> str:
    """Remove greetings, vocatives and sign-offs, and the names in them, from `line`."""
    if QUOTE_ATTRIBUTION.fullmatch(line) or SIGN_OFF_LINE.fullmatch(line):
        return ""
    stripped = LEADING_VOCATIVE.sub("", NAMED_GREETING.sub("", line))
    if stripped != line and re.match(r"[a-z'’]+[,.!?]*(?: |$)", stripped):
        stripped = stripped[0].upper() + stripped[1:]
    return TRAILING_NAME.sub("", NAMED_THANKS.sub(r"\1", stripped)).strip()
