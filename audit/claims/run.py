"""From an audit's inputs to stored observations."""

from dataclasses import dataclass
from pathlib import Path

from audit.claims.budget import Budget
from audit.claims.exchange import check_model, read_observations
from audit.claims.inputs import Inputs
from audit.claims.manifest import AuditManifest
from audit.claims.search import search
from audit.folder import RunFolder, versions
from audit.frozen import Exhibit, Notice
from audit.runner import Runner
from families.files import file_sha256
from shadows.design import BLOCK_SHADOWS, digest
from shadows.jobs import Job
from shadows.models.source import find_model
from shadows.models.tokenizer import has_tokenizer
from shadows.observations import Observation
from shadows.recipe import distinct


@dataclass(frozen=True)
class Audited:
    """The model in question, once its observation is in the store."""

    key: str
    exhibits: list[Exhibit]
    notices: list[Notice]


def observe_model(name: str, inputs: Inputs, runner: Runner) -> Audited:
    source = find_model(name, inputs.base.task, inputs.base.remote_code)
    check_model(source, inputs.query_file)
    job = Job(source, inputs.asked)
    runner.run([job, Job(inputs.base, inputs.asked)])
    notices = []
    if not has_tokenizer(source.folder):
        notices.append(Notice(kind="no-tokenizer", message="The model has no tokenizer files. Its base's is assumed."))
    if source.sha256 == inputs.base.sha256:
        notices.append(Notice(kind="model-is-base", message="The model and its base are the same files."))
    return Audited(job.key, [Exhibit(role="audited model", name=name, sha256=source.sha256)], notices)


def accept_observations(path: Path, inputs: Inputs, runner: Runner) -> Audited:
    observation, model_sha256 = read_observations(path, inputs.asked)
    key = digest("supplied", file_sha256(path))
    runner.store.put_observation(key, observation.arrays())
    exhibits = [
        Exhibit(role="audited model", name="not seen; the hash is its owner's statement", sha256=model_sha256),
        Exhibit(role="observations", name=str(path), sha256=file_sha256(path)),
    ]
    message = "The model's owner supplied its answers. Nothing here shows that they came from the model in dispute."
    return Audited(key, exhibits, [Notice(kind="observations-supplied", message=message)])


def run_audit(
    inputs: Inputs, model: Audited, budget: Budget, folder: RunFolder, runner: Runner, *, alpha: float, pair_arm: bool
) -> None:
    plan, asked, base = inputs.plan, inputs.asked_of_shadows, Job(inputs.base, inputs.asked)
    answers, base_answers = Observation(**runner.store.observation(model.key)), Observation(**runner.run([base])[0])
    recipes = distinct([runner.executor.settle(recipe) for recipe in inputs.recipes])
    if inputs.needs_search:
        recipes = search(inputs, recipes, answers, base_answers, runner)[: budget.recipes]
    blocks = [plan.block(index, recipes) for index in range(budget.shadows // BLOCK_SHADOWS)]
    jobs = [[Job(inputs.base, asked, recipes[block.recipe], own) for own in shadows] for block, shadows in blocks]
    flat = [job for block in jobs for job in block]
    runner.run(flat)
    rivals = sorted(set(answers.rival_tokens.tolist()))
    message = "The recipe was not stated in full. Its learning rate was matched to the model on the controls."
    searched = [Notice(kind="recipe-searched", message=message)] * inputs.needs_search
    manifest = AuditManifest(
        versions=versions(),
        exhibits=(*model.exhibits, *inputs.exhibits),
        warnings=(*searched, *inputs.notices, *model.notices),
        observations=folder.collect(runner.store, [model.key, base.key, *(job.key for job in flat)]),
        task=inputs.base.task,
        alpha=alpha,
        pair_arm=pair_arm,
        seed=plan.seed,
        recipes=tuple(recipes),
        stated=inputs.stated,
        claims=tuple(inputs.case.claims),
        targets=tuple(plan.targets),
        controls=tuple(plan.controls),
        members=tuple(plan.members),
        background=len(plan.background),
        purged=plan.purged,
        blocks=tuple(block for block, _ in blocks),
        shadows=tuple(tuple(job.key for job in block) for block in jobs),
        shadows_needed=budget.needed,
        base=base.key,
        model=model.key,
        spellings={token: inputs.tokenizer.decode((token,)) for token in rivals},
    )
    folder.write(manifest)
