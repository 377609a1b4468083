"""What a training set holds of a claim, as a search stores it. A run of words is given by where it starts and stops."""

from dataclasses import dataclass

from fourworld._families.coverage.passages import Shared
from fourworld._families.coverage.rules import Kind

Runs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Holding:
    """What one record holds of a claim."""

    id: str
    file: str
    place: str  # such as "line 12"; empty if the file is the record
    passages: tuple[Shared, ...]

    @property
    def runs(self) -> Runs:
        return tuple((passage.first_word, passage.stop_word) for passage in self.passages)


@dataclass(frozen=True)
class Unquoted:
    """One of many copies or relatives, which is listed without its passages."""

    id: str
    file: str
    place: str
    field: str
    is_copy: bool
    is_exact: bool
    runs: Runs  # that it covers
    records: int  # that hold the rarest phrase which it shares


@dataclass(frozen=True)
class StockRun:
    """Words of a claim whose every phrase is stock."""

    first_word: int
    stop_word: int
    records: int  # that hold the rarest of its phrases, besides the claim's copies and relatives


@dataclass(frozen=True)
class Coverage:
    holdings: tuple[Holding, ...]  # the largest first, as is the next
    unquoted: tuple[Unquoted, ...]
    counts: dict[Kind, int]  # of all its matches, listed or not
    covered_runs: Runs  # that any record covers
    stock_runs: tuple[StockRun, ...]  # those as long as an excerpt
    stock_holdings: tuple[Holding, ...]  # the first record of each passage that only its being stock keeps from a match
