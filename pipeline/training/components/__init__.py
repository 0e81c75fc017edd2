"""Registry of the models that `faqgen train` can train."""

from pkgutil import resolve_name
from typing import Any

lazy from pipeline.training.train import TrainableComponent

# The keys are published: they are the command's arguments and the names of the weight files. The
# values are import paths, because `--help` lists the keys and scikit-learn is slow to import.
COMPONENT_PATHS = {
    "writer": "question_generator:QUESTION_GENERATOR_COMPONENT",
    "critic": "scoring:CONFIDENCE_COMPONENT",
    "demand": "scoring:DEMAND_COMPONENT",
    "domain": "classifiers:DOMAIN_COMPONENT",
    "classifier": "classifiers:FAQ_CLASSIFIER_COMPONENT",
    "kind": "classifiers:KIND_COMPONENT",
    "verifier": "answer_verifier:ANSWER_VERIFIER_COMPONENT",
    "lasting": "classifiers:EVERGREEN_COMPONENT",
    "selection": "thread_selection:THREAD_SELECTION_COMPONENT",
}
COMPONENT_NAMES = tuple(COMPONENT_PATHS)


def load_component(name: str) -> TrainableComponent[Any]:
    component: TrainableComponent[Any] = resolve_name(f"{__name__}.{COMPONENT_PATHS[name]}")
    return component
