"""Extracts the answer from a thread: selects a reply, trims it and scores its readability."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline.document import BlockKind
from pipeline.lang.en.discourse import (
    ASKER_REFERENCE_PATTERN,
    FIRST_PERSON_PATTERN,
    HEDGE_PATTERN,
    LEADING_CONNECTIVE_PATTERN,
    RELATIVE_DATE_PATTERN,
    SUPPLEMENT_OPENER_PATTERN,
    can_limit_rule,
    has_anaphora,
    has_dangling_reference,
    has_qualifier,
    is_lead_in,
    starts_with_pronoun,
)
from pipeline.lang.en.greetings import (
    ACKNOWLEDGEMENT,
    NON_ANSWER,
    is_informative,
    is_small_talk,
    strip_preamble,
)
from pipeline.lang.en.questions import classify_kind_by_opening
from pipeline.lang.en.tokens import (
    URL,
    compile_phrase_pattern,
    compute_containment,
    extract_keywords,
    extract_stems,
)
from pipeline.lang.en.vocabulary import load_vocabulary
from pipeline.mining.posts import parse_post, split_paragraph
from pipeline.mining.types import NAME_PLACEHOLDER, Post, Thread
from pipeline.models.loader import LightModels
from pipeline.passage import Passage
from pipeline.readers.parts import Part

MIN_EXCERPT_WORDS = 25
TARGET_EXCERPT_WORDS = 60  # beyond this, a segment is added only if relevant or a continuation
MAX_EXCERPT_WORDS = 160  # beyond this, only a required segment is added
MAX_SCORED_SEGMENTS = 6  # per reply
MIN_SEGMENT_RELEVANCE = 2.0  # a reranker logit
MAX_HEADING_WORDS = 6
STEP_OPENER = compile_phrase_pattern(
    r"(?:then|next|finally|after|once|second(?:ly)?|third(?:ly)?|step \d+)\b"
)
WARNING_CUE = compile_phrase_pattern(
    r"(?:(?:please )?note|important|warning|caution)\b|.*\bno longer\b"
)

MIN_READABLE_WORDS = 5
YES_NO_OPENER = compile_phrase_pattern(
    r"(?:yes|yeah|yep|no|nope|correct|(?:it(?:'s)?|they|you) \w+(?:n?'t)?)[.,!]"
)
CONTINUATION_OPENER = compile_phrase_pattern(r"(?:this|these|that|those|but|however)\b")
MISSING_LINK_CUE = compile_phrase_pattern(
    r"\((?:link|source|see|ref)\b|\blink to\b|\b(?:follow|read|watch) this\b"
    r"|\b(?:the|an) (?:transcript|article|linked)\b|\b(?:great|good|nice) (?:guide|write-?up)"
)
# A bold label that has merged with its sentence in the conversion to plain text.
RUN_IN_LABEL = re.compile(r"^\S+ (?:[A-Z][\w-]+ ){1,3}(?:It|The|There|This|You|A) ", re.MULTILINE)
TEMPORARY_CUE = compile_phrase_pattern(
    r"\b(?:as of (?:now|today|writing)|at the moment|at this (?:time|point)|for now|currently"
    r"|right now|(?:not|n't) yet|near future|coming|soon|in the works|plan(?:s|ned) (?:to|for))\b"
)

MIN_ANSWER_KEYWORDS = 3
MAX_CANDIDATE_REPLIES = 5  # per thread
SOLVED_CUE = compile_phrase_pattern(
    r"\b(?:solved|fixed|figured (?:it|this) out|turn(?:s|ed) out"
    r"|the (?:fix|solution|answer) (?:is|was))\b"
)
FAILURE_CUE = compile_phrase_pattern(
    r"\b(?:(?:that|this|it) (?:didn't|did not|doesn't|does not) (?:work|help)|no luck|tried that)\b"
)


def select_best_reply(thread: Thread) -> tuple[Post, list[Part]] | None:
    """Return the best reply and its cleaned content, or None if no reply is usable."""
    question_text = f"{thread.title}\n{thread.opening.text}"
    fallback = None
    for post in rank_replies(thread)[:MAX_CANDIDATE_REPLIES]:
        if parts := extract_answer_parts(post, question_text):
            # A reply that only supplements other replies is not a complete answer.
            if not SUPPLEMENT_OPENER_PATTERN.match(parts[0].text):
                return post, parts
            fallback = fallback or (post, parts)
    return fallback


def rank_replies(thread: Thread) -> list[Post]:
    """Return the candidate replies, by endorsement, votes, the asker's thanks and relevance."""
    question_stems = extract_stems(f"{thread.title} {thread.opening.text[:1000]}")
    sort_keys = {}
    for index, post in enumerate(thread.replies):
        asker_feedback = next(
            (reply.text for reply in thread.replies[index + 1 :][:2] if reply.by_asker), ""
        )
        has_failed = bool(FAILURE_CUE.search(asker_feedback)) and not post.endorsed
        if is_answer_candidate(post) and not has_failed:
            reply_stems = extract_stems(post.text[:1000])
            relevance = (
                compute_containment(question_stems, reply_stems) + min(len(reply_stems), 20) / 20
            )
            is_thanked = bool(ACKNOWLEDGEMENT.search(asker_feedback))
            sort_keys[index] = (post.endorsed, post.votes or 0, is_thanked, relevance)
    return [
        thread.replies[index]
        for index in sorted(sort_keys, key=sort_keys.__getitem__, reverse=True)
    ]


def is_answer_candidate(post: Post) -> bool:
    if post.by_asker and not (post.endorsed or SOLVED_CUE.search(post.text)):
        return False
    if (post.votes or 0) < 0 and not post.endorsed:
        return False
    sentences = re.split(r"(?<=[.!?])\s|\n", post.text[:1000])
    informative_sentences = [
        sentence for sentence in map(strip_preamble, sentences) if is_informative(sentence)
    ]
    if NON_ANSWER.match(strip_preamble(sentences[0])) and not SOLVED_CUE.search(post.text):
        return False
    return len(extract_keywords(" ".join(informative_sentences))) >= MIN_ANSWER_KEYWORDS or (
        post.endorsed and bool(informative_sentences)
    )


def is_response(post: Post) -> bool:
    """Return whether `post` responds to the question at all, even with only "Yes" or a link."""
    text = strip_preamble(post.text[:1000].strip())
    is_non_answer = post.by_asker or NON_ANSWER.match(text) or is_small_talk(text)
    return post.endorsed or not (is_non_answer or text.endswith("?"))


def extract_answer_parts(post: Post, question_text: str = "") -> list[Part]:
    """Return the content of `post` without small talk, or an empty list if too little remains.

    `question_text` is the thread's title and opening post, used to detect quotations of it.
    """
    parts = list(remove_small_talk(list(parse_post(post.text)), question_text))
    while parts and parts[-1].kind is not BlockKind.CODE and parts[-1].text.endswith(":"):
        last_part = parts.pop()
        if complete_sentences := split_paragraph(last_part.text)[:-1]:
            parts.append(replace(last_part, text=" ".join(complete_sentences)))
    keywords = extract_keywords(URL.sub("", " ".join(part.text for part in parts)[:1000]))
    return parts if len(keywords) >= (1 if post.endorsed else MIN_ANSWER_KEYWORDS) else []


def remove_small_talk(parts: Sequence[Part], question_text: str) -> Iterator[Part]:
    """Yield `parts` without small talk, a quoted question and dangling references."""
    is_previous_dropped = False  # whether the previous informative sentence was removed
    for part_index, part in enumerate(parts):
        if part.kind is BlockKind.CODE:
            yield part
            continue
        sentences: list[str] = []
        for sentence_index, sentence in enumerate(map(strip_preamble, split_paragraph(part.text))):
            # A later quotation is kept, because it shows which question the next text answers.
            if is_small_talk(sentence) or (
                not part_index and is_quoted_question(sentence, question_text)
            ):
                continue
            # Remove the "But" of "I'm no expert. But it is safe."
            if sentence_index and not sentences and not is_previous_dropped:
                sentence = re.sub(r"^But,? ", "", sentence)
            # A qualifier is always kept, because the answer may be false without it.
            needs_antecedent = is_previous_dropped and starts_with_pronoun(sentence)
            is_previous_dropped = (
                needs_antecedent or has_dangling_reference(sentence)
            ) and not has_qualifier(sentence)
            if not is_previous_dropped:
                sentences.append(sentence)
        if sentences:
            yield replace(part, text=" ".join(sentences))


def is_quoted_question(sentence: str, question_text: str) -> bool:
    return len(sentence) > 20 and sentence.endswith("?") and sentence in question_text


def extract_reply_excerpt(question: str, reply: Passage, models: LightModels) -> Passage:
    """Return the part of `reply` that answers `question`.

    Only the start and the end are cut, and never inside a paragraph, a list or a series of steps.
    """
    segments = split_segments(reply)
    if len(segments) == 1:
        return reply
    scores = models.score_relevance(
        [(question, segment.text[:600]) for segment in segments[:MAX_SCORED_SEGMENTS]]
    )
    start_index = find_start_index(segments, scores)
    best_index = max(range(start_index, len(scores)), key=scores.__getitem__)
    answer = segments[start_index]
    for index, segment in enumerate(segments[start_index + 1 :], start_index + 1):
        is_within_limit = answer.word_count + segment.word_count <= MAX_EXCERPT_WORDS
        is_relevant = index < len(scores) and scores[index] >= MIN_SEGMENT_RELEVANCE
        is_continuation = has_anaphora(segment.text) or segment.blocks[-1].kind is BlockKind.CODE
        should_include = (
            index <= best_index
            or is_relevant
            or is_continuation
            or answer.word_count < TARGET_EXCERPT_WORDS
        )
        is_optional = (
            is_digression(segment)
            or not should_include
            or (not is_within_limit and answer.word_count >= MIN_EXCERPT_WORDS)
        )
        if is_optional and not is_segment_required(segments[index:], answer):
            return answer + collect_warnings(segments[index:], answer)
        answer += segment
    return answer


def split_segments(reply: Passage) -> list[Passage]:
    """Split `reply` into paragraphs, each with its heading and the list or code it introduces."""
    segments: list[Passage] = []
    for block in reply.blocks:
        if segments and (
            block.kind is not BlockKind.PARAGRAPH or expects_continuation(segments[-1])
        ):
            segments[-1] += Passage((block,))
        else:
            segments.append(Passage((block,)))
    return segments


def expects_continuation(segment: Passage) -> bool:
    last_sentence = segment.sentences[-1].text
    is_heading = len(last_sentence.split()) <= MAX_HEADING_WORDS and last_sentence[-1] not in ".!"
    introduces_next = (
        is_heading or last_sentence.endswith((":", ",", "?")) or is_lead_in(last_sentence)
    )
    return segment.blocks[-1].kind is BlockKind.PARAGRAPH and introduces_next


def find_start_index(segments: Sequence[Passage], scores: Sequence[float]) -> int:
    """Return 1 if the first segment is only about its author or the asker, and otherwise 0."""
    is_off_topic_opening = is_digression(segments[0]) and scores[0] < scores[1]
    is_qualified = any(has_qualifier(sentence.text) for sentence in segments[0].sentences)
    return int(is_off_topic_opening and not is_qualified and not has_anaphora(segments[1].text))


def is_segment_required(remaining_segments: Sequence[Passage], answer: Passage) -> bool:
    """Return whether the next segment limits `answer`, or the steps of `answer` continue."""
    first_sentence = remaining_segments[0].sentences[0].text
    markers = [
        block.marker for segment in remaining_segments for block in segment.blocks if block.marker
    ]
    continues_numbering = bool(markers) and markers[0][0].isdigit() and markers[0][:-1] != "1"
    is_within_limit = answer.word_count + remaining_segments[0].word_count <= MAX_EXCERPT_WORDS
    limits_answer = (
        can_limit_rule(first_sentence, answer.text)
        and is_within_limit
        and not is_digression(remaining_segments[0])
    )
    return (
        continues_numbering
        or limits_answer
        or has_qualifier(first_sentence)
        or bool(STEP_OPENER.match(first_sentence))
    )


def is_digression(segment: Passage) -> bool:
    """Return whether `segment` asks another question or is about the thread's participants."""
    text = get_prose_text(segment)
    has_question = text.endswith("?") or segment.sentences[0].text.endswith("?")
    return has_question or bool(
        ASKER_REFERENCE_PATTERN.search(text) or FIRST_PERSON_PATTERN.search(text[:40])
    )


def collect_warnings(remaining_segments: Sequence[Passage], answer: Passage) -> Passage:
    """Return the remaining segments that are warnings or say that something no longer applies."""
    warnings = (
        segment for segment in remaining_segments if WARNING_CUE.match(segment.sentences[0].text)
    )
    return sum(warnings, answer.slice_sentences(0, 0))


def get_prose_text(passage: Passage) -> str:
    blocks = (block for block in passage.blocks if block.kind is not BlockKind.CODE)
    return " ".join(sentence.text for block in blocks for sentence in block.sentences)


def format_answer_text(answer: Passage) -> str:
    """Return the text of `answer`, capitalized unless its first word may be a command name."""
    text = answer.text
    first_word = re.match(r"[a-z]+\b", text)
    is_dictionary_word = first_word and first_word[0] in load_vocabulary()
    return (
        text[0].upper() + text[1:]
        if is_dictionary_word and get_prose_text(answer.slice_sentences(0, 1))
        else text
    )


def score_readability(question: str, answer: Passage, reply: Passage) -> float:
    """Return a score from 0 to 1 for how well `answer` reads outside its thread.

    Each defect that an editor would have to fix lowers the score. `answer` is an excerpt of
    `reply`.
    """
    text = get_prose_text(answer)
    # A "Yes" to an open question answers something else in the body of the post.
    is_mismatched_yes_no = (
        bool(question and YES_NO_OPENER.match(text))
        and classify_kind_by_opening(question) != "yes_no"
    )
    penalties = (
        1.0 * is_mismatched_yes_no,
        1.0 * bool(SUPPLEMENT_OPENER_PATTERN.match(text) or LEADING_CONNECTIVE_PATTERN.match(text)),
        0.5 * (answer.word_count < MIN_READABLE_WORDS),
        0.5 * bool(CONTINUATION_OPENER.match(text)),
        1.0 * len(ASKER_REFERENCE_PATTERN.findall(text)),
        1.0 * text.count(NAME_PLACEHOLDER),
        1.0 * len(RELATIVE_DATE_PATTERN.findall(text)),
        1.0 * len(MISSING_LINK_CUE.findall(text)),
        1.0 * sum(has_dangling_reference(sentence.text) for sentence in answer.sentences),
        0.3 * len(RUN_IN_LABEL.findall(answer.text)),
        0.3 * len(HEDGE_PATTERN.findall(text)),
        0.25 * len(TEMPORARY_CUE.findall(text)),
        0.15 * min(len(URL.findall(text)), 4),
        0.15 * len(FIRST_PERSON_PATTERN.findall(text)),
        0.3 * len(re.findall(r"\?(?: |$)", text)),
        max(answer.word_count - MAX_EXCERPT_WORDS, 0) / 200,
        # The main point of a long reply may be in the part that was cut.
        1.5 * max(0.6 - answer.word_count / reply.word_count, 0),
    )
    return math.exp(-sum(penalties))
