"""Resources for a training run: lazily loaded models whose outputs are cached on disk."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np

from pipeline.models.cache import OutputCache, wrap_with_cache
from pipeline.models.catalog import EMBEDDER, ModelSetup
from pipeline.models.download import prepare_models
from pipeline.models.encoders import Embedder, Vectors
from pipeline.models.loader import Models, load_models
from pipeline.progress import ProgressCallback, ignore_progress

BATCH_SIZE = 64  # an interrupted run loses at most one batch of outputs


@dataclass(frozen=True)
class TrainingContext:
    setup: ModelSetup
    progress: ProgressCallback = ignore_progress
    domain: str = ""  # set when training the question generator's adapter for one domain

    @cached_property
    def work_directory(self) -> Path:
        """The directory of checkpoints and cached outputs, which is safe to delete between runs."""
        directory = self.setup.directory / "training"
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return directory

    @cached_property
    def models(self) -> Models:
        setup, cache = self.setup, open_sqlite_cache(self.work_directory / "outputs")
        models = load_models(
            setup, lambda *required_models: prepare_models(setup, self.progress, required_models)
        )
        # Embeddings get their own fingerprint, so they stay cached when another model changes.
        embed = wrap_with_cache(replace(models, fingerprint=EMBEDDER.name), cache).embed
        return replace(wrap_with_cache(models, cache), embed=embed)

    def run_in_batches[Input, Output](
        self,
        activity: str,
        model: Callable[[Sequence[Input]], Iterable[Output]],
        inputs: Sequence[Input],
    ) -> list[Output]:
        """Apply `model` to `inputs`, reporting progress as `activity` after each batch."""
        outputs: list[Output] = []
        for batch in batched(inputs, BATCH_SIZE, strict=False):
            outputs.extend(model(batch))
            self.progress(activity, len(outputs), len(inputs))
        return outputs

    def embed(self, texts: Sequence[str]) -> Vectors:
        vectors = self.run_in_batches("Embedding", self.models.embed, texts)
        return np.array(vectors, np.float32).reshape(-1, Embedder.DIMENSIONS)


def open_sqlite_cache(path: Path) -> OutputCache:
    def open_connection() -> closing[sqlite3.Connection]:
        connection = sqlite3.connect(path, timeout=60)
        connection.execute("CREATE TABLE IF NOT EXISTS outputs (key TEXT PRIMARY KEY, value BLOB)")
        return closing(connection)

    def get_many(keys: Collection[str]) -> dict[str, bytes]:
        with open_connection() as connection:
            query = "SELECT key, value FROM outputs WHERE key = ?"
            return dict(row for key in keys for row in connection.execute(query, (key,)))

    def set_many(outputs: Mapping[str, bytes]) -> None:
        with open_connection() as connection, connection:
            connection.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?)", outputs.items())

    return OutputCache(get_many, set_many)
