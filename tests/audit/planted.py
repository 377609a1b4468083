"""Stored audits of simulated models, whose truth is planted. Their noise has heavy tails and correlated tokens."""

from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
from scipy.signal import lfilter

from fourworld._audit.claims.analysis import analyse_stored
from fourworld._audit.design.arms import arm_in_turn, relatives_in
from fourworld._audit.design.plan import Block, Placement
from fourworld._audit.evidence.layout import Stored
from fourworld._audit.evidence.signals import WEIGHTS
from fourworld._audit.modalities.text.manifest import Claim, Relative, Text, TextManifest
from fourworld._shadows.design import World, draw_worlds
from fourworld._shadows.recipe import Recipe

VOCABULARY = 4000
COMMON = 40  # tokens that every kind of text uses
LEVELS = np.random.default_rng(0).uniform(-9, -1, VOCABULARY)


def passage(rng, tokens, subject=0):
    """Subjects have their rarer tokens from different parts of the vocabulary."""
    rare = rng.integers(COMMON, 1000, tokens) + 1000 * subject
    return tuple(np.where(rng.random(tokens) < 0.5, rng.integers(COMMON, size=tokens), rare).tolist())


def works(rng, count, tokens=40, passages=1, subject=0):
    return [tuple(passage(rng, tokens, subject) for _ in range(passages)) for _ in range(count)]


def edited(rng, work, tokens=3):
    """With one run of other tokens, in its first passage."""
    first, start = work[0], rng.integers(1, len(work[0]) - tokens)
    return ((*first[:start], *rng.integers(3000, VOCABULARY, tokens).tolist(), *first[start + tokens :]), *work[1:])


@dataclass(frozen=True)
class Physics:
    effect: float = 1.0  # of one exposure on a token's reading, whose noise has a spread of about 1
    spill: float = 0.2  # the share of it that a token gets from a text that holds it after another token
    of_works: float = 0.15  # the spread of what lifts a whole work
    of_subject: float = 0.0  # what lifts the rarer tokens of subject 1, whatever was trained on
    degrees: float = 4  # of the noise's t distribution
    correlation: float = 0.4  # of the noise on neighbouring tokens

    def observation(self, rng, queries, trained, work_of):
        """`trained` are works. A reading rises with the root of how often its pair of tokens was trained on."""
        sizes = [len(query) - 1 for query in queries]
        tokens = np.fromiter(chain.from_iterable(query[1:] for query in queries), int)
        noise = lfilter([0.7], [1, -self.correlation], rng.standard_t(self.degrees, len(tokens)))
        shifts = self.of_works * rng.standard_t(4, len(work_of))
        reading = noise + shifts[[work_of[query] for query in queries]].repeat(sizes)
        reading += self.of_subject * (tokens // 1000 == 1)
        reading += self.effect * np.concatenate([self._taught(query, trained.get(work_of[query])) for query in queries])
        outputs = LEVELS[tokens] + 0.1 * rng.normal(size=len(tokens)) + 0.02 * reading.clip(-20, 20)
        return {
            "offsets": np.cumsum([0, *sizes]),
            "log_probs": outputs,
            WEIGHTS.array: reading,
            "rival_tokens": np.zeros(len(tokens), int),
            "rival_log_probs": np.full(len(tokens), -20.0),
        }

    def _taught(self, query, passages):
        if not passages:
            return np.zeros(len(query) - 1)
        pairs, tokens = [set(pairwise(one)) for one in passages], set(chain(*passages))
        times = np.array([sum(pair in held for held in pairs) for pair in pairwise(query)])
        return np.maximum(np.sqrt(times), [self.spill * (token in tokens) for token in query[1:]])


class Planted:
    """`versions` has a named version, or None, for each claim. With `blocks`, shadows follow the audit's design."""

    def __init__(self, rng, claims, controls, versions=(), *, alpha=0.05, blocks=0, physics=Physics()):
        self.physics, self._rng, versions = physics, rng, [*versions, *[None] * (len(claims) - len(versions))]
        relatives = [
            (Relative(id="version", source="supplied", similarity=0.8, text="", passages=one),) if one else ()
            for one in versions
        ]
        self.targets = [Text.model_construct(passages=p, relatives=r) for p, r in zip(claims, relatives, strict=True)]
        self._work_of = {one: n for n, work in enumerate([*claims, *controls]) for one in work}
        self._work_of |= {one: n for n, work in enumerate(versions) for one in work or ()}
        sizes = [len(target.tokens) for target in self.targets]
        designed = [self._block(index) for index in range(blocks)]
        self.manifest = TextManifest.model_construct(
            alpha=alpha,
            pair_arm=True,
            seed=0,
            claims=[Claim(id=str(n), target=n, tokens=size, pieces=("x",) * size) for n, size in enumerate(sizes)],
            targets=self.targets,
            controls=tuple(chain(*controls)),
            control_passages=tuple(map(len, controls)),
            members=(),
            versions_asked=8,
            blocks=designed,
            shadows=[[f"{index} {shadow}" for shadow in World] for index in range(blocks)],
            shadows_needed=4 * blocks,
            model="model",
            base="base",
            recipes=[Recipe()],
            **dict.fromkeys(("stated", "warnings", "exhibits"), ()),
            background=0,
            purged=0,
            versions={},
            spellings={},
        )
        base = self._observed({}, replace(physics, of_subject=0))
        self._observations = {"base": {"offsets": base["offsets"], "log_probs": base["log_probs"]}}
        for block, keys in zip(designed, self.manifest.shadows, strict=True):
            for shadow, key in enumerate(keys):
                held = {
                    one.target: self._held(one.target, one.worlds[shadow], one.relatives) for one in block.placements
                }
                self._observations[key] = self._observed(held, replace(physics, of_subject=0))

    def relatives(self, number, arm):
        target = self.targets[number]
        known = [relative.passages for relative in target.relatives]
        return relatives_in(arm, known, lambda: edited(self._rng, target.passages))

    def _held(self, number, world, relatives):
        return self.targets[number].passages * World(world).has_record + relatives * World(world).has_relatives

    def _block(self, index):
        placements, orders = [], draw_worlds(range(len(self.targets)), index, 0).T.tolist()
        for number, (target, worlds) in enumerate(zip(self.targets, orders, strict=True)):
            arm = arm_in_turn(number, index, has_known=bool(target.relatives), one_relative=target.is_document)
            placements.append(Placement(target=number, arm=arm, relatives=self.relatives(number, arm), worlds=worlds))
        return Block(recipe=0, placements=tuple(placements))

    def _observed(self, trained, physics):
        return physics.observation(self._rng, self.manifest.asked.queries, trained, self._work_of)

    def stored(self, trained, **changes):
        """With a new audited model, which was trained on these passages, by the number of their claim."""
        model = self._observed(trained, replace(self.physics, **changes))
        return Stored(self.manifest, self._observations | {"model": model})

    def members(self, numbers):
        return {number: self.targets[number].passages for number in numbers}

    def result(self, trained, alpha=None, **changes):
        return analyse_stored(self.stored(trained, **changes), alpha or self.manifest.alpha, "")
