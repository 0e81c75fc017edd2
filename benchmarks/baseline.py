"""Baseline pipeline: a direct implementation of the FAQ-Gen steps on flan-t5-base in float32."""

import json
import re
import sys
import time
from collections.abc import Iterator

import torch
from pypdf import PdfReader
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from pipeline.generation.ranking import compute_keyword_score
from pipeline.inference.classifiers import DOMAINS

CHUNK_WORDS = 250
QUESTIONS_PER_CHUNK = 4


def iter_chunks(text: str) -> Iterator[str]:
    words: list[str] = []
    for sentence in re.split(r"(?<=[.!?])\s+", text):
        words += sentence.split()
        if len(words) > CHUNK_WORDS:
            yield " ".join(words)
            words = []
    if words:
        yield " ".join(words)


class BaselinePipeline:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained("google/flan-t5-base")
        self.model = AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-base")
        self.embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        self.domain_vectors = self.embedder.encode(list(DOMAINS), normalize_embeddings=True)

    def complete_prompt(self, prompt: str, **options: int) -> list[str]:
        inputs = self.tokenizer(prompt, return_tensors="pt", truncation=True, max_length=512)
        outputs = self.model.generate(**inputs, max_new_tokens=64, **options)
        return list(self.tokenizer.batch_decode(outputs, skip_special_tokens=True))

    def generate_faqs(self, text: str, count: int) -> list[tuple[str, str]]:
        """Return the `count` highest-scoring (question, answer) pairs for `text`."""
        torch.manual_seed(0)
        scored_pairs = []
        for chunk in iter_chunks(text):
            context = self.embedder.encode(chunk, normalize_embeddings=True)
            domain = DOMAINS[int((self.domain_vectors @ context).argmax())]
            for question in self.complete_prompt(
                f"Write a question about this {domain} text.\n{chunk}",
                do_sample=True,
                num_return_sequences=QUESTIONS_PER_CHUNK,
            ):
                [phrase] = self.complete_prompt(f"Answer the question: {question}\n{chunk}")
                [answer] = self.complete_prompt(
                    f'Answer "{question}" in a complete sentence that uses "{phrase}".\n{chunk}'
                )
                pair = f"{question} {answer}"
                cosine = float(self.embedder.encode(pair, normalize_embeddings=True) @ context)
                scored_pairs.append((cosine + compute_keyword_score(pair, chunk), question, answer))
        return [
            (question, answer) for _, question, answer in sorted(scored_pairs, reverse=True)[:count]
        ]


if __name__ == "__main__":
    pipeline = BaselinePipeline()
    start = time.perf_counter()
    text = "\n".join(page.extract_text() for page in PdfReader(sys.argv[1]).pages)
    faqs = pipeline.generate_faqs(text, count=10)
    print(json.dumps({"seconds": time.perf_counter() - start, "faqs": faqs}))
