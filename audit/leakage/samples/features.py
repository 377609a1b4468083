"""The X of an (X, y) pair: an array, a pandas frame, a sparse matrix or texts."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from fourworld._families.errors import InputError
from fourworld._families.miner import Family, mine
from fourworld._families.records import Record
from fourworld._families.records.memory import is_instance

MAX_COLUMNS, MAX_CATEGORIES = 1024, 32  # that the guard and the quantile attack read


class Features(ABC):
    """Rows, in the container that the model was given them in."""

    CAN_BE_CHANGED = True

    def __init__(self, values: Any) -> None:
        self.values = values

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def columns(self) -> Any:
        """Both sides must have the same."""
        return self.values.shape[1:]

    def ids(self) -> list[str]:
        return [str(place) for place in range(len(self))]

    def take(self, places: Any) -> Self:
        return type(self)(self.values[places])

    @abstractmethod
    def joined(self, other: Self) -> Self: ...

    @abstractmethod
    def contents(self) -> Iterator[bytes]:
        """Equal for equal rows."""

    @abstractmethod
    def appearance(self, labels: np.ndarray) -> Any:
        """What a classifier without the model reads: texts, or rows of numbers of one scale."""

    def changed(self, share: float, rng: np.random.Generator) -> Self:
        """With about this share of each row changed, in a way that does not depend on which rows are members."""
        raise NotImplementedError

    def families(self) -> Sequence[Family[Any]]:
        return families_of_copies(self.contents())


def families_of_copies(contents: Iterable[Hashable]) -> list[Family[Any]]:
    """Each copy of a row is linked with the first."""
    places = defaultdict(list)
    for place, content in enumerate(contents):
        places[content].append(str(place))
    return [Family(copy, (), (first,)) for first, *copies in places.values() for copy in copies]


def one_hot(labels: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


def _as_numbers(column: np.ndarray) -> list[np.ndarray]:
    """One column of standard scores, or a column of 0 and 1 for each common category."""
    try:
        numbers = np.ma.masked_invalid(column.astype(float))
    except (TypeError, ValueError):
        names = column.astype(str)
        return [names == name for name, _ in Counter(names.tolist()).most_common(MAX_CATEGORIES)]
    return [((numbers - numbers.mean()) / numbers.std()).filled(0)]


def _table(columns: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    kept = [*columns[:: 1 + len(columns) // MAX_COLUMNS], np.char.add("class ", labels.astype(str))]
    return np.column_stack([numbers for column in kept for numbers in _as_numbers(column)]).astype(np.float32)


def _donors(shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
    """For each cell, the row whose value it takes. A value from the same column is valid whatever its type."""
    own_rows = np.arange(shape[0])[:, None]
    return np.where(rng.random(shape) < share, rng.integers(shape[0], size=shape), own_rows)


class Array(Features):
    def joined(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.values, other.values]))

    def contents(self) -> Iterator[bytes]:
        if self.values.dtype == object:
            return (repr(row).encode() for row in self.values.tolist())
        return (row.tobytes() for row in self.values)

    def appearance(self, labels: np.ndarray) -> Any:
        return _table(list(self.values.reshape(len(self), -1).T), labels)

    def changed(self, share: float, rng: np.random.Generator) -> Self:
        cells = self.values.reshape(len(self), -1)
        return type(self)(np.take_along_axis(cells, _donors(cells.shape, share, rng), 0).reshape(self.values.shape))


class Frame(Features):
    @property
    def columns(self) -> Any:
        return list(self.values.columns)

    def ids(self) -> list[str]:
        names = list(map(str, self.values.index))
        return names if len(set(names)) == len(names) else super().ids()

    def take(self, places: Any) -> Self:
        return type(self)(self.values.iloc[places])

    def joined(self, other: Self) -> Self:
        import pandas

        return type(self)(pandas.concat([self.values, other.values], ignore_index=True))

    def contents(self) -> Iterator[bytes]:
        return (repr(row).encode() for row in self.values.itertuples(index=False, name=None))

    def appearance(self, labels: np.ndarray) -> Any:
        return _table([column.to_numpy(object, na_value=np.nan) for _, column in self.values.items()], labels)

    def changed(self, share: float, rng: np.random.Generator) -> Self:
        frame = self.values.copy()
        for number, donors in enumerate(_donors(frame.shape, share, rng).T):
            frame.isetitem(number, frame.iloc[:, number].array[donors])
        return type(self)(frame)


class Sparse(Features):
    CAN_BE_CHANGED = False

    def joined(self, other: Self) -> Self:
        from scipy.sparse import vstack

        return type(self)(vstack([self.values, other.values], format="csr"))

    def contents(self) -> Iterator[bytes]:
        rows = self.values.tolil()
        return (repr(row).encode() for row in zip(rows.rows, rows.data, strict=True))

    def appearance(self, labels: np.ndarray) -> Any:
        from scipy.sparse import hstack
        from sklearn.preprocessing import maxabs_scale

        rows = hstack([maxabs_scale(self.values), one_hot(labels)], format="csr")
        rows.data = np.nan_to_num(rows.data)
        return rows


class Strings(Features):
    def __len__(self) -> int:
        return len(self.values)

    @property
    def columns(self) -> Any:
        return ()

    def take(self, places: Any) -> Self:
        return type(self)([self.values[place] for place in places])

    def joined(self, other: Self) -> Self:
        return type(self)(self.values + other.values)

    def contents(self) -> Iterator[bytes]:
        return (ascii(text).encode() for text in self.values)

    def appearance(self, labels: np.ndarray) -> Any:
        return self.values

    def changed(self, share: float, rng: np.random.Generator) -> Self:
        """Words are dropped."""
        return type(self)([" ".join(word for word in text.split() if rng.random() >= share) for text in self.values])

    def families(self) -> Sequence[Family[Any]]:
        return mine(Record(str(place), text) for place, text in enumerate(self.values))


def features_of(given: Any, role: str) -> Features:
    if is_instance(given, "pandas", "DataFrame"):
        return Frame(given)
    if hasattr(given, "tocsr"):
        return Sparse(given.tocsr())
    if is_instance(given, "torch", "Tensor"):
        given = given.detach().cpu()
    is_flat = isinstance(given, list | tuple) or getattr(given, "ndim", None) == 1
    if is_flat and all(isinstance(row, str) for row in given):
        return Strings(list(map(str, given)))
    remedy = "Give X as an array with a row for each record, a pandas frame, a sparse matrix or a list of strings."
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{role}`: its X is no array ({error}). {remedy}") from error
    if array.ndim < 2:
        raise InputError(f"`{role}`: its X is a {type(given).__name__} of shape {array.shape}. {remedy}")
    # A list that mixes numbers and words would otherwise become all words.
    return Array(np.asarray(given, dtype=object) if array.dtype.kind == "U" else array)
