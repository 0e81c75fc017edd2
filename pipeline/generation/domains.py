"""Assigns a domain to each section that has a candidate (step 2 of FAQ-Gen)."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pipeline.generation.types import Candidate
from pipeline.inference.classifiers import predict_domain
from pipeline.models.loader import Models
from pipeline.progress import StepReport

# A short section is weak evidence of its domain, so the document's mean embedding is added to each
# section's embedding with the weight of this many words.
DOCUMENT_PRIOR_WORDS = 100

type CandidateGroups = Sequence[Sequence[Candidate]]  # one group per section


def assign_domains(
    candidates: Sequence[Candidate], models: Models, report: StepReport
) -> list[Candidate]:
    """Set `domain` and `document_domain` on `candidates`, which must be from one document."""
    if not candidates:
        return []
    sections: dict[tuple[str, ...], list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        sections[candidate.passage.section].append(candidate)
    groups = list(sections.values())
    document_domain, domains = (
        classify_by_text(groups, models.predict_domains)
        if models.predict_domains
        else classify_by_embedding(groups, models)
    )
    for domain, count in Counter(domains).most_common():
        report.record_step(f"2 sections on {domain}", output_count=count)
    domain_by_section = dict(zip(sections, domains, strict=True))
    return [
        replace(
            candidate,
            domain=domain_by_section[candidate.passage.section],
            document_domain=document_domain,
        )
        for candidate in candidates
    ]


def classify_by_embedding(groups: CandidateGroups, models: Models) -> tuple[str, list[str]]:
    """Return the document's domain and each group's domain, using the built-in classifier."""
    group_vectors = [
        np.sum([candidate.vector * candidate.passage.word_count for candidate in group], axis=0)
        for group in groups
    ]
    word_count = sum(candidate.passage.word_count for group in groups for candidate in group)
    document_vector = np.sum(group_vectors, axis=0) * DOCUMENT_PRIOR_WORDS / max(word_count, 1)
    domains = [predict_domain(vector + document_vector, models) for vector in group_vectors]
    return predict_domain(document_vector, models), domains


def classify_by_text(
    groups: CandidateGroups, predict_domains: Callable[[Sequence[str]], list[str]]
) -> tuple[str, list[str]]:
    """Return the domain with the most words, and each group's domain, using `predict_domains`."""
    domains = predict_domains(
        ["\n".join(candidate.passage.text for candidate in group) for group in groups]
    )
    word_counts: Counter[str] = Counter()
    for group, domain in zip(groups, domains, strict=True):
        word_counts[domain] += sum(candidate.passage.word_count for candidate in group)
    return word_counts.most_common(1)[0][0], domains
