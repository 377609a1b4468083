"""Lists, pandas frames, `datasets` objects and `(X, y)` pairs, as rows."""

import hashlib
import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fourworld._families.errors import InputError
from fourworld._families.memory import InMemory, path_name
from fourworld._families.records.rows import Row, Rows

FRAME_BATCH_ROWS = 4096
PAIR_LABEL = "label"  # the column that the y of an (X, y) pair becomes
_SCALARS = (str, int, bool, type(None))
_REMEDY = "Give a path, a list of strings or of dicts, a pandas frame or a datasets.Dataset."


class Table(Protocol):
    """A pandas frame or a `datasets.Dataset`."""

    def __len__(self) -> int: ...

    def to_dict(self) -> Any: ...


Records = str | Path | Sequence[str] | Sequence[Mapping[str, Any]] | Table | tuple[Any, Any]  # as callers give them


def is_instance(value: object, module: str, *names: str) -> bool:
    """Without importing the module: whoever made such an object has imported it."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


class RecordsInMemory(InMemory):
    """They stand in for the JSON Lines file that `write_records` would make of them."""

    def __init__(self, items: Any, role: str) -> None:
        super().__init__(role)
        self.is_pair = isinstance(items, tuple) and len(items) == 2 and getattr(items[0], "ndim", 0) == 2
        self._items = self._joined(*items) if self.is_pair else items

    def _joined(self, inputs: Any, labels: Any) -> Any:
        """By position, as an estimator pairs them."""
        import pandas as pd

        if hasattr(inputs, "toarray"):
            raise InputError(f"{self}: X is a sparse matrix. Give X.toarray().")
        frame, labels = pd.DataFrame(inputs), np.asarray(labels)
        if labels.shape not in ((len(frame),), (len(frame), 1)):
            raise InputError(f"{self}: X has {len(frame)} rows, and y the shape {labels.shape}. Give a label for each.")
        if PAIR_LABEL in frame.columns:
            raise InputError(f"{self}: X has a column {PAIR_LABEL!r}. Rename it, or give X alone if that is y.")
        return frame.assign(**{PAIR_LABEL: labels.ravel()})

    def categories(self, column: str) -> list[Any] | None:
        """Of a frame's column whose dtype is `category`."""
        dtypes = self._items.dtypes.items() if is_instance(self._items, "pandas", "DataFrame") else ()
        declared = (dtype.categories.tolist() for name, dtype in dtypes if str(name) == column and dtype == "category")
        return next(declared, None)

    def _each_item(self) -> Iterable[Any]:
        if not is_instance(self._items, "pandas", "DataFrame"):
            return self._items
        frame = self._items
        named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        if named_levels:
            frame = frame.reset_index(named_levels)
        if repeated := list(frame.columns[frame.columns.duplicated()]):
            raise InputError(f"{self}: has the column {repeated[0]!r} twice. Drop one.")
        batches = (frame.iloc[start : start + FRAME_BATCH_ROWS] for start in range(0, len(frame), FRAME_BATCH_ROWS))
        return (row for batch in batches for row in batch.to_dict("records"))

    def _placed(self) -> Iterator[tuple[str, str | Row]]:
        # Arrow gives each object of a column the keys of all the others, as nulls.
        keep_nulls = isinstance(self._items, list | tuple)
        for number, item in enumerate(self._each_item(), start=1):
            place = f"record {number}"
            try:
                if isinstance(item, Mapping):
                    item = {str(name): _plain(value, keep_nulls) for name, value in item.items()}
                else:
                    item = _plain(item, keep_nulls)
            except RecursionError as error:
                raise InputError(f"{self}, {place}: is nested too deeply, or holds itself. Flatten it.") from error
            if not isinstance(item, str | dict | None):
                raise InputError(
                    f"{self}, {place}: is of type {type(item).__name__}. Give each record as a string, or as a dict "
                    'such as {"text": "..."} or {"messages": [...]}.'
                )
            yield place, item or {}

    def rows(self, text_field: str = "text") -> Rows:
        for place, item in self._placed():
            yield place, {text_field: item} if isinstance(item, str) else item

    def as_file(self) -> Iterator[bytes]:
        for _, item in self._placed():
            yield json.dumps(item, ensure_ascii=False, default=identity_of).encode(errors="backslashreplace") + b"\n"


RecordSource = str | Path | RecordsInMemory  # as the readers take them


def record_source(given: object, role: str) -> str | RecordsInMemory:
    """From the argument `role` of a public function: the name of a file or folder, or else the records themselves."""
    if isinstance(given, RecordsInMemory):
        return given
    if is_instance(given, "datasets", "DatasetDict"):
        raise InputError(f'`{role}` is a DatasetDict. Give one of its splits, such as dataset["train"].')
    if isinstance(given, Iterator) or is_instance(given, "datasets", "IterableDataset"):
        raise InputError(f"`{role}` is a stream, and records are read more than once. Give a list, or a file.")
    is_list = isinstance(given, Sequence) and not isinstance(given, str | bytes)
    is_array = isinstance(given, np.ndarray) and given.ndim > 0
    is_table = is_instance(given, "pandas", "DataFrame", "Series") or is_instance(given, "datasets", "Dataset")
    if is_list or is_array or is_table:
        return RecordsInMemory(given, role)
    return path_name(given, role, _REMEDY)


def located(source: RecordSource) -> Path | RecordsInMemory:
    return source if isinstance(source, RecordsInMemory) else Path(source)


def _plain(value: Any, keep_nulls: bool) -> Any:
    """In the types that JSON would give. Every kind of missing value is None."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Mapping):
        fields = {str(name): _plain(inner, keep_nulls) for name, inner in value.items()}
        return {name: inner for name, inner in fields.items() if keep_nulls or inner is not None}
    if isinstance(value, list | tuple):
        return [_plain(inner, keep_nulls) for inner in value]
    if hasattr(value, "tolist"):  # arrays, tensors and their scalars
        return _plain(value.tolist(), keep_nulls)
    return None if is_instance(value, "pandas.api.typing", "NAType", "NaTType") else value


def identity_of(value: Any) -> str:
    """Of what JSON cannot hold."""
    if is_instance(value, "PIL.Image", "Image"):
        pixels = hashlib.sha256(value.tobytes() + bytes(value.getpalette() or ()))
        return f"{value.mode} image of {value.size}, {pixels.hexdigest()}"
    return str(value)
