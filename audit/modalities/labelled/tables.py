"""The rows of a table, with their classes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from fourworld._audit.modalities.base import Inputs, QueryFile
from fourworld._audit.modalities.labelled.base import LabelledModality
from fourworld._audit.modalities.labelled.items import Item
from fourworld._audit.modalities.labelled.plan import LabelledPlan
from fourworld._audit.runs.exhibits import records_exhibit, with_files
from fourworld._audit.runs.frozen import Exhibit
from fourworld._families.errors import InputError
from fourworld._families.labelled import Classes, Labelled
from fourworld._families.miner import Family, Sibling
from fourworld._families.records.labelled_rows import read_tables, rows_sha256
from fourworld._families.table_search import RowSpace
from fourworld._families.tables import Layout, TableRow, cells_of
from fourworld._families.variants.tables import RowEditor
from fourworld._shadows.design import generator
from fourworld._shadows.jobs import Job
from fourworld._shadows.models import estimators
from fourworld._shadows.models.source import Trust
from fourworld._shadows.observations import QuerySet
from fourworld._shadows.recipe import TableRecipe

VIEWS = 8
MOST_EDITED = 0.1  # the share of a row's cells in which a made-up relative may differ
# Shadows drawn from a small corpus share their rows, so they vary less among themselves than the model does from them.
AMPLE_CORPUS = 10  # times train_size


class TableQueries(QueryFile):
    layout: Layout
    floor: float = Field(gt=0, lt=1)  # the least probability
    labels: tuple[int, ...] = Field(min_length=1)
    rows: tuple[tuple[float | None, ...], ...]

    def job(self, model: str, base: str | None, trust: Trust) -> Job:
        if [len(row) for row in self.rows] != [len(self.layout.columns)] * len(self.labels):
            raise InputError("The query file's rows do not fit its columns. Ask the auditor for it again.")
        rows = map(TableRow.of, np.array(self.rows, dtype=float))
        source = estimators.fitted(estimators.load_fitted(model, trust), model, self.layout, self.floor)
        return Job(source, QuerySet(tuple(map(Labelled, rows, self.labels))))


class Tables(LabelledModality[TableRow]):
    QUERY_FILE = TableQueries

    base: estimators.Estimator

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.layout, by_role = read_tables(inputs.files, self.main_role, inputs.fields)
        self.classes, self.items = Classes(tuple(map(str, self.layout.labels))), {}
        if not inputs.own_training:
            self._take_base(inputs)
        for role, records in by_role.items():
            self.items[role] = [Item(record.id, record.example, claim=record.claim) for record in records]
            sha256 = rows_sha256(records, self.layout)
            self.exhibits.append(records_exhibit(role, inputs.files[role], sha256, len(records)))
        rows = [item.example.content for item in self.items[self.main_role]]
        if not (np.nan_to_num(cells_of(rows)) != np.nan_to_num(rows[0].cells)).any():
            raise InputError(f"{inputs.files[self.main_role]}: all rows have the same values. Give more of the table.")
        self.space = RowSpace(self.layout, rows)
        self.editor = RowEditor(self.space)

    def _take_base(self, inputs: Inputs) -> None:
        if inputs.base is None:
            raise InputError("Give --base, the estimator's class, such as RandomForestClassifier.")
        self.base = estimators.unfitted(inputs.objects.get(inputs.base, inputs.base), self.layout)
        for recipe in self.recipes:
            shadow = estimators.configured(self.base.estimator, recipe.parameters, seed=0)
            estimators.check_gives_probabilities(shadow, self.base.name)
        self.exhibits.append(Exhibit(role="base model", name=self.base.name, sha256=self.base.sha256))

    def plan(self, seed: int, alpha: float) -> LabelledPlan:
        plan, train_size = super().plan(seed, alpha), max(recipe.train_size for recipe in self.recipes)
        if len(plan.background) < AMPLE_CORPUS * train_size:
            raise InputError(
                f"{self.inputs.files['corpus']}: the corpus is too small. It has {len(plan.background)} usable rows, "
                f"and a train_size of {train_size} needs {AMPLE_CORPUS * train_size}. Shadows that share most of "
                "their rows understate chance, and give false findings. Add rows."
            )
        return plan

    def near(self, targets: Sequence[TableRow], records: Sequence[TableRow]) -> Iterator[tuple[int, int]]:
        return self.space.near(targets, records)

    def similarity(self, first: TableRow, second: TableRow) -> float:
        return self.space.similarity(first, second)

    def made_up(self, content: TableRow, rng: np.random.Generator) -> TableRow:
        """Half are the closest that the audit claims to exclude, since distant ones would flatter the test."""
        if rng.random() < 0.5:
            return self.editor.nudged(content, rng)
        most = max(1, int(MOST_EDITED * self.editor.editable_columns))
        return self.editor.edited(content, rng, int(rng.integers(1, most, endpoint=True)))

    def views(self, content: TableRow) -> list[TableRow]:
        rng = generator(0, "views", content)
        return [self.made_up(content, rng) for _ in range(VIEWS)]

    def show(self, content: TableRow) -> dict[str, Any]:
        return {"text": self.layout.shown(content)}

    def families(self, contents: Sequence[TableRow]) -> Sequence[Family[Any]]:
        siblings, copies = defaultdict(list), defaultdict(list)
        for place, other in self.near(contents, contents):
            if contents[place] != contents[other]:
                siblings[place].append(Sibling(str(other), self.similarity(contents[place], contents[other])))
            elif place != other:
                copies[place].append(str(other))
        return [
            Family(str(place), tuple(sorted(siblings[place], key=lambda one: -one.jaccard)), tuple(copies[place]))
            for place in sorted({*siblings, *copies})
        ]

    def appearance(self, examples: Sequence[Labelled[TableRow]]) -> Any:
        cells = np.nan_to_num(cells_of([example.content for example in examples]))
        labels = np.array([example.label for example in examples])
        scaled = (cells - cells.mean(axis=0)) / np.maximum(cells.std(axis=0), 1e-12)
        return np.hstack([scaled, labels[:, None] == np.arange(len(self.classes))])

    def audited(self, asked: QuerySet[Labelled[TableRow]], recipe: TableRecipe) -> tuple[Job, Exhibit]:
        name, objects = str(self.inputs.model), self.inputs.objects
        model = objects[name] if name in objects else estimators.load_fitted(name, self.inputs.trust)
        source = estimators.fitted(model, name, self.layout, self.base.floor)
        exhibit = Exhibit(role="audited model", name=name, sha256=source.sha256)
        return Job(source, asked), exhibit if name in objects else with_files(exhibit)

    def query_file(self, asked: QuerySet[Labelled[TableRow]]) -> TableQueries:
        cells = cells_of([query.content for query in asked.queries])
        return TableQueries(
            task=self.inputs.task,
            base=self.base.name,
            layout=self.layout,
            floor=self.base.floor,
            labels=tuple(query.label for query in asked.queries),
            rows=np.where(np.isnan(cells), None, cells).tolist(),  # type: ignore[call-overload]
        )
