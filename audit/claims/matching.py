"""Matching a recipe to the model where its rate is not stated. It reads controls and known members, never a claim."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fourworld._audit.calibrators.tails import Values
from fourworld._audit.design.plan import Plan
from fourworld._audit.evidence.signals import Signal
from fourworld._audit.runs.runner import Runner
from fourworld._shadows.design import Shadow, generator
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import Source
from fourworld._shadows.observations import Arrays, QuerySet
from fourworld._shadows.recipe import Training

ROUNDS = 4
RATES = {"adamw": (1e-7, 1e-4, 5e-2), "sgd": (1e-4, 0.1, 1.0)}  # by optimizer: the least, the first and the greatest
FIRST_SLOPE, SLOPES = 0.5, (0.2, 1.5)  # of the log spread of the controls' scores, against the log learning rate
MAX_STEP = np.log(5)
CLOSE_ENOUGH = 0.02


def _next_rate(tried: list[tuple[float, float]], optimizer: str) -> float:
    """A secant step from (learning rate, log of the trial shadow's spread over the model's) pairs."""
    rate, miss = tried[-1]
    if abs(miss) <= CLOSE_ENOUGH:
        return rate
    slope = FIRST_SLOPE
    if len(tried) > 1 and tried[-2][0] != rate:
        slope = np.clip((miss - tried[-2][1]) / np.log(rate / tried[-2][0]), *SLOPES)
    least, _, greatest = RATES[optimizer]
    step = np.clip(-miss / slope, -MAX_STEP, MAX_STEP)
    return float(f"{np.clip(rate * np.exp(step), least, greatest):.2g}")


def matched_recipes(
    plan: Plan[Any],
    outputs: Signal,
    source: Source,
    recipes: Sequence[Training],
    answers: tuple[Arrays, Arrays | None],
    runner: Runner,
) -> list[Training]:
    """Each recipe with the learning rate that moves the controls as far as the model's moved; the closest first.

    `answers` are the model's, and its base's if it has any.
    """
    model, base = answers
    records = plan.controls + plan.members
    asked = plan.ask(records)

    def scores(observation: Arrays, queries: QuerySet[Any]) -> Values:
        return outputs.read(observation, plan.places(queries, records))

    before = scores(base, plan.asked) if base else 0
    wanted = scores(model, plan.asked) - before
    controls = len(outputs.read(model, plan.places(plan.asked, plan.controls)))

    def log_spread(gains: Values) -> float:
        return np.log(gains[:controls].std() + 1e-9)

    def trial_shadow(recipe: Training) -> Job:
        seed = int(generator(plan.seed, "matching").integers(2**31))
        drawn = tuple(plan.draw_background(recipe.train_size, "matching background"))
        return Job(
            source, asked, recipe, plan.lay_out(Shadow(drawn[: recipe.room], seed, drawn[recipe.room :]), recipe)
        )

    def at(rates: list[float]) -> list[Training]:
        return [recipe.model_copy(update={"learning_rate": rate}) for recipe, rate in zip(recipes, rates, strict=True)]

    rates = [RATES[recipe.optimizer][1] for recipe in recipes]
    tried: list[list[tuple[float, float]]] = [[] for _ in recipes]
    for _ in range(ROUNDS):  # a rate that has settled is found in the store, and costs nothing
        gains = [scores(observation, asked) - before for observation in runner.run(list(map(trial_shadow, at(rates))))]
        for history, rate, gain in zip(tried, rates, gains, strict=True):
            history.append((rate, log_spread(gain) - log_spread(wanted)))
        rates = [_next_rate(history, recipe.optimizer) for history, recipe in zip(tried, recipes, strict=True)]

    def distance(gain: Values) -> float:
        on_controls, on_members = np.split(wanted - gain, [controls])
        return on_controls.std() + (abs(on_members.mean() - on_controls.mean()) if on_members.size else 0)

    return [at(rates)[index] for index in np.argsort(list(map(distance, gains)), kind="stable")]
