"""Images with their classes."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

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
from fourworld._shadows.jobs import Job
from fourworld._shadows.models.source import Network, Trust
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.recipe import ImageRecipe

APPEARANCE_SIDE = 4
LEAST_SHIFTS = ((0, 1), (0, -1), (1, 0), (-1, 0))


def _observing(weights: str, network: Network, recipe: ImageRecipe, asked: QuerySet[Labelled[Image]]) -> Job:
    from fourworld._shadows.tasks.image_classifier import check_fits

    path = Path(weights)
    if not path.is_file():
        raise InputError(f"{weights}: no such file. Give the classifier's weights as one .safetensors file.")
    source = Network(network.name, network.classes, path.resolve(), file_sha256(path), network.trust)
    check_fits(source, recipe, asked.queries[0].content.pixels.shape)
    return Job(source, asked, recipe)


class ImageQueries(QueryFile):
    classes: PositiveInt
    recipe: ImageRecipe  # it completes the network
    size: tuple[PositiveInt, PositiveInt]  # height and width
    labels: tuple[int, ...] = Field(min_length=1)
    pixels: str  # every image's RGB bytes, in base64

    def job(self, model: str, base: str | None, trust: Trust) -> Job:
        try:
            pixels = np.frombuffer(base64.b64decode(self.pixels), np.uint8).reshape(len(self.labels), *self.size, 3)
        except ValueError as error:
            raise InputError(f"The query file's images are damaged ({error}). Ask the auditor for it again.") from error
        asked = QuerySet(tuple(map(Labelled, map(Image.of, pixels), self.labels)))
        return _observing(model, Network(base or self.base, self.classes, trust=trust), self.recipe, asked)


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
        self.base, self.items = Network(inputs.base, len(self.classes), trust=inputs.trust), {}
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

    def audited(self, asked: QuerySet[Labelled[Image]], recipe: ImageRecipe) -> tuple[Job, Exhibit]:
        name = str(self.inputs.model)
        job = _observing(name, self.base, recipe, asked)
        return job, with_files(Exhibit(role="audited model", name=name, sha256=job.source.sha256))

    def query_file(self, asked: QuerySet[Labelled[Image]]) -> ImageQueries:
        pixels = np.stack([query.content.pixels for query in asked.queries])
        return ImageQueries(
            task=self.inputs.task,
            base=self.base.name,
            classes=len(self.classes),
            recipe=self.recipes[0],
            size=pixels.shape[1:3],
            labels=tuple(query.label for query in asked.queries),
            pixels=base64.b64encode(pixels.tobytes()).decode(),
        )
