"""What a study can say when the user's own functions train and observe its shadows."""

from fourworld._audit.runs.frozen import Notice
from fourworld._audit.study.spec import DiffusionSpec, ProbedSpec, Spec
from fourworld._families.errors import InputError

OWN_FUNCTIONS = "own functions"  # the role of their exhibit
OWN_TRAINING = Notice(
    kind="own-training",
    message="The shadows were trained and observed by the user's own functions. Those were given the recipe, and "
    "nothing here shows that they followed it.",
)
NOT_TIMED = "Time and memory are not estimated, since each try of your own `train` would be a whole training."


def check_own_training(spec: Spec, source: str) -> None:
    """Refuses what only a built-in trainer can do, since the report would state it as done."""
    if isinstance(spec, DiffusionSpec):
        raise InputError(f"{source}: a diffusion LM's scores need its own passes. Leave out `train` and `observe`.")
    if isinstance(spec, ProbedSpec) and spec.reads_weights:
        raise InputError(f"{source}: the score 'probe' reads weights, which `observe` does not give. Remove it.")
    for recipe in map(spec.recipe_of, spec.arms):
        if recipe.privacy or recipe.early_stopping:
            raise InputError(
                f"{source}: privacy and early_stopping are settings of the built-in trainers. Remove them, and do "
                "that in `train`."
            )
