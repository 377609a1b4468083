"""Training and observing an image classifier."""

from collections.abc import Sequence
from pathlib import Path

import torch

from fourworld._families.errors import InputError
from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._shadows.design import Shadow
from fourworld._shadows.engine import NotStackable
from fourworld._shadows.engine.defences import fit_defended, set_dropout
from fourworld._shadows.engine.plain import LossPath
from fourworld._shadows.engine.resident import Resident
from fourworld._shadows.engine.stacked import capturable_autocast, fit_stacked
from fourworld._shadows.models.networks import build
from fourworld._shadows.models.source import Network
from fourworld._shadows.models.weights import read_weights
from fourworld._shadows.observations import Logits, QuerySet
from fourworld._shadows.recipe import ImageRecipe
from fourworld._shadows.tasks.classifier import observed

OBSERVE_BATCH_PIXELS = 2**16
ASSUMED_CLASSES = 10  # for an estimate that has not read the corpus
HEADS = (torch.nn.Linear, torch.nn.Conv2d)
WRAPPERS = ("module.", "_orig_mod.")  # DataParallel and torch.compile put these before every name


def size(base: str, recipe: ImageRecipe) -> int:
    model = build(recipe.architecture or base, recipe.classes or ASSUMED_CLASSES, recipe.width)
    return sum(parameter.numel() for parameter in model.parameters())


@torch.no_grad()
def check_fits(source: Network, recipe: ImageRecipe, shape: Sequence[int]) -> None:
    """Refuse an architecture that cannot read images of this height and width."""
    model = start(source, recipe, 0, "cpu")
    try:
        model(torch.zeros(1, 3, *shape[:2]))
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"{source.name}: cannot read images of {shape[1]}×{shape[0]} pixels ({error}). Set the recipe's image_size."
        ) from error


def _load(model: torch.nn.Module, path: Path, source: Network) -> None:
    weights = read_weights(path, source.trust)
    for wrapper in WRAPPERS * 2:
        weights = {name.removeprefix(wrapper): values for name, values in weights.items()}
    if source.is_base:  # it had other classes, so the head keeps its random weights
        *_, head = (name for name, layer in model.named_modules() if isinstance(layer, HEADS))
        weights |= model.get_submodule(head).state_dict(prefix=f"{head}.")
    wanted = {name: tuple(values.shape) for name, values in model.state_dict().items()}
    given = {name: tuple(values.shape) for name, values in weights.items()}
    for name in [*wanted, *given]:
        if wanted.get(name) != given.get(name) and not name.endswith("num_batches_tracked"):
            raise InputError(
                f"{path}: is not a {source.name} of {source.classes} classes: {name} is {given.get(name, 'missing')} "
                f"in the file and {wanted.get(name, 'missing')} in that network. Check --base, and the recipe's width, "
                "norm and classes."
            )
    if broken := [name for name, values in weights.items() if not values.isfinite().all()]:
        raise InputError(f"{path}: {broken[0]} is not finite. Check that the model's training did not diverge.")
    model.load_state_dict(weights, strict=False)


def start(source: Network, recipe: ImageRecipe, seed: int, device: str) -> torch.nn.Module:
    torch.manual_seed(seed)
    model = build(source.name, source.classes, recipe.width, recipe.norm)
    set_dropout(model, recipe, source.name)
    if source.weights:
        _load(model, source.weights, source)
    return model.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def train(model: torch.nn.Module, shadow: Shadow[Labelled[Image]], recipe: ImageRecipe) -> list[float]:
    device, records = next(model.parameters()).device, shadow.records + shadow.validation
    resident = Resident([record.content for record in records], recipe, device, crop=recipe.crop)
    labels = torch.tensor([record.label for record in records], device=device)
    # opacus takes each record's gradient in float32.
    autocast = recipe.precision == "bfloat16" and not recipe.privacy

    def losses(batch: Sequence[int]) -> torch.Tensor:
        # Batch norm cannot normalise a last batch of one, so that image gets company that adds no loss.
        lone = len(batch) == 1 and model.training and recipe.norm == "batch"
        numbers = torch.tensor([*batch, (batch[0] + 1) % len(shadow.records)] if lone else batch, device=device)
        with torch.autocast(device.type, torch.bfloat16, enabled=autocast):
            logits = model(resident.batch(numbers, augment=model.training))
        return torch.nn.functional.cross_entropy(logits.float(), labels[numbers], reduction="none")[: len(batch)]

    numbers, count = tuple(range(len(records))), len(shadow.records)
    numbered = Shadow(numbers[:count], shadow.seed, numbers[count:])
    return fit_defended(model, LossPath(model, losses), losses, numbered, recipe)


def train_stacked(
    models: Sequence[torch.nn.Module], shadows: Sequence[Shadow[Labelled[Image]]], recipe: ImageRecipe
) -> None:
    if 1 in (recipe.total_batch, len(shadows[0].records) % recipe.total_batch):  # `train` gives a lone image company
        raise NotStackable("a batch would hold a single image")
    device = next(models[0].parameters()).device
    records = [record for shadow in shadows for record in shadow.records]
    distinct = {image: place for place, image in enumerate(dict.fromkeys(record.content for record in records))}
    resident = Resident(list(distinct), recipe, device, crop=recipe.crop)
    places, labels = torch.tensor([(distinct[image], label) for image, label in records], device=device).T

    def inputs(numbers: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return resident.batch(places[numbers].flatten(), augment=True).unflatten(0, numbers.shape), labels[numbers]

    def loss(model: torch.nn.Module, images: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with capturable_autocast(device, enabled=recipe.precision == "bfloat16"):
            logits = model(images)
        return torch.nn.functional.cross_entropy(logits.float(), targets)

    fit_stacked(models, shadows, recipe, inputs, loss)


@torch.no_grad()
def observe(model: torch.nn.Module, query_set: QuerySet[Labelled[Image]], recipe: ImageRecipe) -> Logits:
    device, images = next(model.parameters()).device, [query.content for query in query_set.queries]
    resident, count = Resident(images, recipe, device), max(1, 3 * OBSERVE_BATCH_PIXELS // images[0].pixels.size)
    # cuDNN's default for convolutions is TF32, which has a third of float32's digits.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        batches = torch.arange(len(images), device=device).split(count)
        return observed((model(resident.batch(numbers)) for numbers in batches), recipe)
