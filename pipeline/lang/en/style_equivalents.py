"""Reduces a sentence to a canonical form that is independent of tone and phrasing.

The entailment model is small. It accepts a wrong subject, "lend" for "borrow", and "paid in ten
days" for "paid for ten days", in both directions. A rewording may therefore differ from its source
only in the ways listed here.
"""

import re

# The phrases on one line are equivalent. A "+" after a verb matches its regular endings.
EQUIVALENT_PHRASES = """
    need not, do not need to, do not have to, does not need to, does not have to, be not required to
    may not, must not, shall not, can not, be not allowed to, be not permitted to
    must, shall, need to, needs to, have to, has to, be required to, be obliged to
    may be, can be
    may, can, be able to, be allowed to, be entitled to, be free to, be permitted to, be welcome to
    if, provided that, as long as, so long as, in the event that
    before, prior to, ahead of
    after, subsequent to
    up to, at most, a maximum of, no more than
    at least, a minimum of, no less than, no fewer than
    except, except for, apart from, other than, with the exception of
    but, however
    so, therefore, consequently, as a result
    because of, due to, owing to
    to, in order to, so as to
    about, regarding, concerning, with regard to, in relation to
    around, approximately, roughly
    with, along with, together with
    while, whilst
    on, upon
    each, every, per
    also, additionally, in addition
    for example, for instance
    such as, like
    immediately, right away, straight away, at once
    usually, normally, typically, generally
    often, frequently
    annually, yearly, each year, every year, per year
    monthly, each month, every month, per month
    extra, additional, further
    enough, sufficient
    a few, a small number of
    a little, a bit
    main, principal, primary
    free of charge, at no cost, at no charge
    employees, staff members, members of staff
    ask+ for, request+
    buy+, bought, purchase+
    check+, verify, verifies, verified
    choose+, chosen, pick+, select+
    complete+, fill+ in, fill+ out
    contact+, get+ in touch with, reach+ out to
    delete+, erase+, remove+
    end+, terminate+
    enter+, go into, goes into
    ensure+, make+ sure
    get+, obtain+, receive+
    give+, given, provide+, supply, supplies, supplied
    help+, assist+
    insured, covered
    keep+, kept, retain+
    let+, allow+, permit+
    live+, reside+
    need+, require+
    pay+ back, paid back, repay+, repaid, reimburse+
    show+, shown, display+
    start+, begin+, commence+
    stay+, remain+
    stop+, stopped, cease+
    submit+, submitted, send+ in, sent in, hand+ in, file+
    take+ part, participate+
    tell+, told, inform+, notify, notifies, notified
    try, tries, tried, attempt+
    use+, utilise+, utilize+
    want+, wish+, would like
"""
GROUP_BY_PHRASE = {
    phrase.replace("+", "(?:s|es|d|ed)?"): line.strip()
    for line in EQUIVALENT_PHRASES.strip().splitlines()
    for phrase in line.strip().split(", ")
}
PHRASES_BY_LENGTH = sorted(GROUP_BY_PHRASE, key=lambda phrase: -len(phrase.split()))
# The lookarounds prevent a match inside "e-file" or "files.example.org".
PHRASE_PATTERN = re.compile(rf"(?<!\S)(?:({')|('.join(PHRASES_BY_LENGTH)}))(?![\w-]|[.@/]\w)")

POLITE_OPENER_PATTERN = re.compile(
    r"^(?:(?:good news|no worries|don't worry|of course|just so you know|(?:just )?(?:a )?"
    r"(?:quick |friendly )?(?:heads[- ]up|reminder))[,:] |(?:please |just |kindly )?"
    r"(?:note|remember|(?:keep|bear) in mind|be (?:aware|advised))(?: that|[,:]) "
    r"|(?:please|kindly|simply),? )+",
    re.IGNORECASE,
)
CONTRACTION_EXPANSIONS = {
    r"\bcan't\b|\bcannot\b": "can not",
    r"\bwon't\b": "will not",
    r"n't\b": " not",
    r"'ll\b": " will",
    r"'ve\b": " have",
    r"'re\b|(?:(?<=\bit)|(?<=\bthat)|(?<=\bthere))'s\b": " be",
    r"\b(?:am|are|is)\b": "be",
}
IGNORED_TOKENS = {"a", "an", "the", "will", "please", "kindly", "simply", *",.!'\"“”"}
TOKEN_PATTERN = re.compile(r"\w+|\S")


def strip_polite_opener(sentence: str) -> str:
    """Remove an opening without content, such as "Please note that"."""
    remainder = POLITE_OPENER_PATTERN.sub("", sentence.replace("’", "'"))
    return remainder[:1].upper() + remainder[1:]


def canonicalize_style(sentence: str) -> list[str]:
    """Return the tokens of `sentence`, with each phrase replaced by its equivalence group."""
    text = strip_polite_opener(sentence)
    if not text[1:2].isupper():
        text = text[:1].lower() + text[1:]
    for contraction, expansion in CONTRACTION_EXPANSIONS.items():
        text = re.sub(contraction, expansion, text)
    tokens, offset = [], 0
    for phrase in PHRASE_PATTERN.finditer(text):
        assert phrase.lastindex
        tokens += TOKEN_PATTERN.findall(text[offset : phrase.start()])
        tokens.append(GROUP_BY_PHRASE[PHRASES_BY_LENGTH[phrase.lastindex - 1]])
        offset = phrase.end()
    return [
        token
        for token in tokens + TOKEN_PATTERN.findall(text[offset:])
        if token not in IGNORED_TOKENS
    ]
