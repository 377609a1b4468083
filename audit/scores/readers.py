"""From observations to scores. Each result is (models, records)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.scores import classifier, diffusion
from fourworld._audit.scores.text import Answer, Values
from fourworld._shadows.observations import Arrays, Observation

_IF_ASKED = ("mu", "sigma", "reading")


class Subject(Frozen):
    """A record that is scored. `query` and the variants are places in the query set."""

    query: int
    text: str = ""
    tokens: tuple[int, ...] = ()  # that a language model read for the text
    label: int | None = None
    lowercase: int | None = None
    neighbours: tuple[int, ...] = ()
    views: tuple[int, ...] = ()


def _answer(subject: Subject, model: Observation, base: Observation | None) -> Answer:
    def log_probs(observation: Observation | None, query: int | None) -> Values:
        return np.empty(0) if observation is None or query is None else observation[query].log_probs.astype(float)

    answered = model[subject.query]
    optional = {name: values.astype(float) for name, values in answered.arrays().items() if name in _IF_ASKED}
    return Answer(
        text=subject.text,
        tokens=subject.tokens,
        log_probs=answered.log_probs.astype(float),
        base_log_probs=log_probs(base, subject.query),
        is_top=answered.is_top,
        rival_tokens=answered.rival_tokens,
        lowercase_log_probs=log_probs(model, subject.lowercase),
        neighbour_log_probs=[log_probs(model, query) for query in subject.neighbours],
        readings=model.readings(subject.query),
        base_readings=base.readings(subject.query) if base else {},
        **optional,
    )


class TokenReader:
    def __init__(self, subjects: Sequence[Subject], models: Sequence[Arrays], base: Arrays | None) -> None:
        observations = [Observation(**arrays) for arrays in models]
        before = Observation(**base) if base else None
        self.shape = len(models), len(subjects)
        self.answers = [[_answer(subject, model, before) for subject in subjects] for model in observations]

    def score(self, score: Any) -> Values:
        return np.array([[score(answer) for answer in of_model] for of_model in self.answers], dtype=float)

    def accuracy(self) -> Values:
        return self.score(lambda answer: answer.is_top.mean())

    def features(self) -> Values | None:
        """With a last axis of features, if the models were asked for them."""
        return self.score(diffusion.features) if "trajectory" in self.answers[0][0].base_readings else None

    def memorisation(self) -> Values | None:
        """How far the masked loss lies under the base's, over eight mask rates."""
        if "memorisation" not in self.answers[0][0].base_readings:
            return None
        return self.score(
            lambda answer: (answer.base_readings["memorisation"] - answer.readings["memorisation"]).mean()
        )


class LogitReader:
    def __init__(self, subjects: Sequence[Subject], models: Sequence[Arrays], base: Arrays | None) -> None:
        places = [subject.query for subject in subjects]
        labels = np.array([subject.label for subject in subjects], dtype=int)
        logits = np.array([arrays["logits"][places] for arrays in models], dtype=float)
        readings = None
        if all("reading" in arrays for arrays in models):
            readings = np.array([arrays["reading"][places] for arrays in models], dtype=float)
        self.shape = len(models), len(subjects)
        self._prediction = classifier.Prediction(logits, labels, readings)

    def score(self, score: Any) -> Values:
        return np.asarray(score(self._prediction), dtype=float)

    def accuracy(self) -> Values:
        return self.score(lambda prediction: prediction.logits.argmax(axis=-1) == prediction.labels)

    def features(self) -> Values | None:
        return self.score(classifier.features)

    def memorisation(self) -> Values | None:
        return None
