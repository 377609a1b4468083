"""A run folder: a manifest, the observations that it names, and the reports made from them."""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from filelock import FileLock, Timeout
from pydantic import Field, ValidationError

from audit.frozen import Exhibit, Frozen, Notice
from families.errors import InputError
from families.files import file_sha256, make_folder, read_text, remove_leftovers, write_bytes, write_text
from shadows.observations import Arrays
from shadows.store import Store

FORMAT = 1


class Manifest(Frozen):
    """What every workflow stores. With the observations, it is all that a report is made from."""

    format: Literal[1] = 1
    kind: str
    versions: dict[str, str]
    exhibits: tuple[Exhibit, ...]
    warnings: tuple[Notice, ...]
    observations: dict[Annotated[str, Field(pattern="^[0-9a-f]{64}$")], str]  # each file's SHA-256, by key


M = TypeVar("M", bound=Manifest)


def versions() -> dict[str, str]:
    packages = ("fourworld", "torch", "torchvision", "transformers", "tokenizers", "numpy", "scipy")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path / "manifest.json"
        self.store = Store(path / "store")

    @contextmanager
    def locked(self) -> Iterator[None]:
        make_folder(self.path)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(f"{self.path}: another run is using it. Wait for it, or choose another --out.") from error
        try:
            self._check_format()
            remove_leftovers(self.path)
            yield
        finally:
            lock.release()

    def collect(self, store: Store, keys: Iterable[str]) -> dict[str, str]:
        """Copy observations in from a shared store, so that the folder can be handed over alone, and hash them."""
        hashes = {}
        for key in keys:
            if not self.store.has_observation(key):
                self.store.put_observation(key, store.observation(key))
            hashes[key] = file_sha256(self.store.observation_path(key))
        return hashes

    def observations(self, manifest: Manifest) -> dict[str, Arrays]:
        found = {}
        for key, expected in manifest.observations.items():
            found[key], path = self.store.observation(key), self.store.observation_path(key)
            if file_sha256(path) != expected:
                raise InputError(f"{path}: is not the file that the manifest names. Run the original command again.")
        return found

    def write(self, manifest: Manifest) -> None:
        write_text(self.manifest_path, manifest.model_dump_json())

    def publish(self, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            write_bytes(self.path / name, data)

    def _check_format(self) -> None:
        """A folder of another format is neither read nor overwritten. A damaged manifest is written anew."""
        with suppress(ValueError, KeyError, TypeError, RecursionError, OSError):
            if (found := json.loads(self.manifest_path.read_bytes())["format"]) != FORMAT:
                raise InputError(
                    f"{self.manifest_path}: has format {found!r}, and this version reads {FORMAT}. Upgrade fourworld."
                )

    def kind(self) -> str:
        """Which workflow wrote the folder."""
        if not self.manifest_path.is_file():
            raise InputError(f"{self.path}: has no manifest.json. Give the --out folder of a run that has finished.")
        self._check_format()
        try:
            kind = json.loads(read_text(self.manifest_path))["kind"]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise self._damaged(repr(error)) from error
        return str(kind)

    def read(self, kind: type[M]) -> M:
        try:
            return kind.model_validate_json(read_text(self.manifest_path))
        except ValidationError as error:
            problem = error.errors()[0]
            raise self._damaged(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self.manifest_path}: is damaged ({cause}). Run the original command again.")
