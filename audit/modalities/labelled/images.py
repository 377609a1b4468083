"""Images with their classes."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from fourworld._audit.modalities.base import Inputs, QueryFile
from fourworld._audit.modalities.labelled.base import LabelledModality
from fourworld._audit.modalities.labelled.items import Item
from fourworld._audit.runs.exhibits import records_exhibit, with_files
from fourworld._audit.runs.frozen import Exhibit
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256
from fourworld._families.image_search import correlation, mine_images, near
from fourworld._families.images import Image
from fourworld._families.labelled import Classes, Labelled
from fourworld._families.miner import Family
from fourworld._families.records.images import ImageRecord, check_same_size, images_sha256, read_images
from fourworld._families.variants.images import faithful, moved, views
from fourworld._shadows.design import digest
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import Network, Trust
from fourworld._shadows.observations import QuerySet, WeightQuery
from fourworld._shadows.recipe import ImageRecipe

APPEARANCE_SIDE = 4
REFERENCE_IMAGES = 1024  # by which the weight reader whitens
LEAST_SHIFTS = ((0, 1), (0, -1), (1, 0), (-1, 0))


def _with_file(network: Network, weights: str, *, is_base: bool = False) -> Network:
    path = Path(weights)
    if not path.is_file():
        raise InputError(f"{weights}: no such file. Give the network's weights as one .safetensors file.")
    return replace(network, weights=path.resolve(), sha256=file_sha256(path), is_base=is_base)


def _base(given: str, recipe: ImageRecipe, classes: int, trust: Trust) -> Network:
    """An architecture, or a file of weights whose architecture the recipe names."""
    network = Network(recipe.architecture or given, classes, trust=trust)
    if recipe.architecture:
        return _with_file(network, given, is_base=True)
    if Path(given).is_file():
        raise InputError(f'{given}: does not name its network. Give a recipe that does, as architecture = "resnet18".')
    return network


def _observing(weights: str, base: Network, recipe: ImageRecipe, asked: QuerySet[Labelled[Image]]) -> Job:
    from fourworld._shadows.tasks.image_classifier import check_fits

    source = _with_file(base, weights)
    check_fits(source, recipe, asked.queries[0].content.pixels.shape)
    return Job(source, asked, recipe, base=base if asked.weights else None)


class ImageQueries(QueryFile):
    classes: PositiveInt
    recipe: ImageRecipe  # it completes the network
    size: tuple[PositiveInt, PositiveInt]  # height and width
    labels: tuple[int, ...] = Field(min_length=1)
    pixels: str  # every image's RGB bytes, in base64
    reference_images: NonNegativeInt = 0  # so many of the first are no queries, and serve to read the weights

    def job(self, model: str, base: str | None, trust: Trust) -> Job:
        try:
            pixels = np.frombuffer(base64.b64decode(self.pixels), np.uint8).reshape(len(self.labels), *self.size, 3)
        except ValueError as error:
            raise InputError(f"The query file's images are damaged ({error}). Ask the auditor for it again.") from error
        examples = tuple(map(Labelled, map(Image.of, pixels), self.labels))
        asked = QuerySet(examples[self.reference_images :])
        if not asked.queries or (self.weights and not self.reference_images):
            raise InputError("The query file lacks some of its images. Ask the auditor for it again.")
        start = Network(self.recipe.architecture or base or self.base, self.classes, trust=trust)
        if self.weights:
            asked = replace(asked, weights=WeightQuery(images=examples[: self.reference_images]))
            start = self.auditors_base(base, lambda name: _base(name, self.recipe, self.classes, trust))
        return _observing(model, start, self.recipe, asked)


class Images(LabelledModality[Image]):
    QUERY_FILE = ImageQueries

    base: Network

    def __init__(self, inputs: Inputs) -> None:
        from fourworld._shadows.tasks.image_classifier import check_fits

        super().__init__(inputs)
        if inputs.base is None:
            raise InputError("Give --base, the classifier's architecture, such as resnet18.")
        files, recipe = inputs.files, self.recipes[0]
        by_role = {role: read_images(name, recipe.image_size, inputs.fields) for role, name in files.items()}
        main = by_role[self.main_role]
        self.classes = Classes.of((record.label for record in main), recipe.classes, files[self.main_role])
        self.base, self.items = _base(inputs.base, recipe, len(self.classes), inputs.trust), {}
        if self.has_base_weights:
            self.exhibits.append(with_files(Exhibit(role="base model", name=inputs.base, sha256=self.base.sha256)))
        for role, records in by_role.items():
            check_same_size(main[0], records[0])
            labels = self.classes.numbers((record.label, record.place) for record in records)
            pairs = zip(records, labels, strict=True)
            self.items[role] = [Item(record.id, Labelled(record.image, label)) for record, label in pairs]
            self.exhibits.append(records_exhibit(role, files[role], images_sha256(records), len(records)))
        folders = {record.label for records in by_role.values() for record in records if record.is_in_folder}
        self.folder_columns = self.classes.columns_of_folders(folders)
        if not inputs.own_training:
            for recipe in self.recipes:
                check_fits(self.base, recipe, main[0].image.pixels.shape)

    def near(self, targets: Sequence[Image], records: Sequence[Image]) -> Iterator[tuple[int, int]]:
        return near(targets, records)

    def similarity(self, first: Image, second: Image) -> float:
        return correlation(first, second)

    def made_up(self, content: Image, rng: np.random.Generator) -> Image:
        """Half are the closest that the audit claims to exclude, since distant ones would flatter the test."""
        closest = moved(content, *LEAST_SHIFTS[rng.integers(len(LEAST_SHIFTS))])
        return closest if rng.random() < 0.5 and closest != content else faithful(content, rng)

    def views(self, content: Image) -> list[Image]:
        return views(content)

    def show(self, content: Image) -> dict[str, Any]:
        return {"thumbnail": content.thumbnail()}

    def families(self, contents: Sequence[Image]) -> Sequence[Family[Any]]:
        return mine_images(ImageRecord(str(number), image, "", "") for number, image in enumerate(contents))

    def appearance(self, examples: Sequence[Labelled[Image]]) -> Any:
        small = [example.content.fitted(APPEARANCE_SIDE).pixels.ravel() / 255 for example in examples]
        labels = np.unique([example.label for example in examples], return_inverse=True)[1]
        return np.hstack([small, labels[:, None] == np.arange(labels.max() + 1)])

    @property
    def has_base_weights(self) -> bool:
        return self.base.is_base

    def obstacle_to_reading(self) -> str | None:
        if self.folder_columns:  # a gradient needs its label's place among the outputs
            return "the folders' names leave the order of the classes open; pad them with zeros, as in 02"
        return None

    def with_weights(
        self, asked: QuerySet[Labelled[Image]], reference: Sequence[Labelled[Image]], *, crossed: bool = False
    ) -> QuerySet[Labelled[Image]]:
        """The reference only whitens, so it may hold queries as it is."""
        drawn = sorted(set(reference), key=lambda example: digest("reference", example))[:REFERENCE_IMAGES]
        return replace(asked, weights=WeightQuery(images=tuple(drawn)))

    def audited(self, asked: QuerySet[Labelled[Image]], recipe: ImageRecipe) -> tuple[Job, Exhibit]:
        name = str(self.inputs.model)
        job = _observing(name, self.base, recipe, asked)
        return job, with_files(Exhibit(role="audited model", name=name, sha256=job.source.sha256))

    def query_file(self, asked: QuerySet[Labelled[Image]]) -> ImageQueries:
        reference = asked.weights.images if asked.weights else ()
        examples = [*reference, *asked.queries]
        pixels = np.stack([example.content.pixels for example in examples])
        return ImageQueries(
            task=self.inputs.task,
            base=str(self.inputs.base),
            weights=WeightQuery() if reference else None,
            reference_images=len(reference),
            base_sha256=self.base.sha256,
            classes=len(self.classes),
            recipe=self.recipes[0],
            size=pixels.shape[1:3],
            labels=tuple(example.label for example in examples),
            pixels=base64.b64encode(pixels.tobytes()).decode(),
        )
