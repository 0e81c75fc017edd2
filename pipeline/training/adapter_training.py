"""Continues the training of a flan-t5-large adapter on a team's examples."""

from collections.abc import Callable, Iterable

from tokenizers import Tokenizer

from pipeline.models.cache import compute_input_hash
from pipeline.models.catalog import ModelSpec
from pipeline.models.download import download_model
from pipeline.models.prompts import PromptFormatter
from pipeline.models.t5_tokenizer import T5Tokenizer
from pipeline.training.context import TrainingContext
from pipeline.training.examples import SequenceExample
from pipeline.training.train import TrainingRun
lazy from pipeline.training.lora import LoraTrainer  # imports torch

# Returns the source and target tokens of each example.
type ExampleFormatter = Callable[[PromptFormatter], Iterable[tuple[list[str], list[str]]]]


def train_adapter(
    model: ModelSpec,
    format_examples: ExampleFormatter,
    format_held_out: ExampleFormatter,
    learning_rate: float,
    context: TrainingContext,
) -> TrainingRun:
    """Train the adapter of `model` for one epoch, and score it by its held-out loss."""
    base_directory = download_model(model, context.progress)
    tokenizer = Tokenizer.from_file(str(base_directory / "tokenizer.json"))
    formatter = PromptFormatter(T5Tokenizer(tokenizer))
    get_token_ids = formatter.tokenizer.get_token_ids
    examples, held_out = (
        [
            SequenceExample(get_token_ids(source), get_token_ids(target))
            for source, target in format_tokens(formatter)
        ]
        for format_tokens in (format_examples, format_held_out)
    )
    trainer = LoraTrainer(base_directory, model.adapter)

    def evaluate_loss() -> float:
        context.progress("Evaluating the language model", 0, 1)
        mean_loss = trainer.evaluate_loss(held_out)
        context.progress("Evaluating the language model", 1, 1)
        return mean_loss

    old_loss = evaluate_loss()
    run_hash = compute_input_hash(model.name, learning_rate, examples)
    checkpoint = context.work_directory / f"{model.role}-{run_hash}.safetensors"
    trainer.train(examples, learning_rate, checkpoint, context.progress)
    new_loss = evaluate_loss()
    checkpoint.unlink(missing_ok=True)
    return TrainingRun(old_loss, new_loss, trainer.save)
