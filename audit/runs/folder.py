"""A run folder: a manifest, the observations that it names, and the reports made from them."""

import json
import os
import platform
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import Field, ValidationError

from fourworld._audit.runs.editions import report_versions
from fourworld._audit.runs.frozen import Exhibit, Frozen, Notice, without_folders
from fourworld._audit.runs.issued import keep_issued_report
from fourworld._audit.runs.ledger import Ledger
from fourworld._audit.runs.migrations import format_2, upgraded_manifest, upgraded_observations
from fourworld._audit.runs.migrations.format_2.plan import plan_sha256 as plan_sha256_of_format_2
from fourworld._audit.runs.outputs import Paths, check_output_folder
from fourworld._audit.runs.plans import outcomes_sha256, plan_sha256
from fourworld._families.errors import InputError
from fourworld._families.files import file_sha256, make_folder, read_text, remove_leftovers
from fourworld._shadows.observations import Arrays
from fourworld._shadows.store import Store

FORMAT = 3


class Manifest(Frozen):
    """What every workflow stores. With the observations, it is all that a report is made from."""

    format: Literal[3] = 3
    kind: str
    versions: dict[str, str]
    exhibits: tuple[Exhibit, ...]
    warnings: tuple[Notice, ...]
    observations: dict[Annotated[str, Field(pattern="^[0-9a-f]{64}$")], str]  # each file's SHA-256, by key
    plan_sha256: str | None = None  # set as it is written; a folder of format 1 has none
    outcomes_sha256: str | None = None  # likewise, from format 3

    @classmethod
    def hash_of_plan(cls, **planned: Any) -> str:
        """The `plan_sha256` of any manifest with these fields, whatever its outcomes."""
        return plan_sha256(json.loads(cls.model_construct(**planned).model_dump_json()))

    def without_paths(self) -> Self:
        """With no absolute path of an input, among the exhibits or in a warning."""
        paths = [Path(exhibit.name) for exhibit in self.exhibits]
        names = {str(path): path.name for path in paths if path.is_absolute() and path.name}
        warnings = []
        for warning in self.warnings:
            message = warning.message
            for path in sorted(names, key=len, reverse=True):
                message = message.replace(path, names[path])
            warnings.append(Notice(kind=warning.kind, message=message))
        exhibits = tuple(one.model_copy(update={"name": without_folders(one.name)}) for one in self.exhibits)
        return self.model_copy(update={"exhibits": exhibits, "warnings": tuple(warnings)})


M = TypeVar("M", bound=Manifest)


def today() -> str:
    """In UTC. SOURCE_DATE_EPOCH is the usual way to make the runs of two days give the same files."""
    seconds = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    return time.strftime("%Y-%m-%d", time.gmtime(seconds))


def versions() -> dict[str, str]:
    """When a run was made, and with what software."""
    packages = ("fourworld", "torch", "torchvision", "transformers", "tokenizers", "numpy", "scipy")
    software = {"python": platform.python_version()} | {name: version(name) for name in packages}
    return {"date": today()} | software | report_versions()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path / "manifest.json"
        self.store = Store(path / "store")

    def check_writable(self, command: str, inputs: Paths = ()) -> None:
        """Refuse a folder in which `command` would overwrite one of its inputs, or a file that is not its own."""
        self._check_format()
        check_output_folder(self.path, command, inputs)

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
        observations = {}
        for key, expected in manifest.observations.items():
            observations[key] = self.store.observation(key)
            path = self.store.observation_path(key)
            if file_sha256(path) != expected:
                raise InputError(f"{path}: is not the file that the manifest names. Run the original command again.")
        with self._reading():
            return upgraded_observations(observations, self.stored())

    def write(self, manifest: Manifest) -> None:
        manifest = manifest.without_paths()
        fields = json.loads(manifest.model_dump_json())
        hashes = {"plan_sha256": plan_sha256(fields)}
        hashes["outcomes_sha256"] = outcomes_sha256(fields | hashes)
        self.publish({self.manifest_path.name: manifest.model_copy(update=hashes).model_dump_json().encode()})

    def publish(self, files: Mapping[str, bytes]) -> None:
        keep_issued_report(self.path)
        for name, data in files.items():
            Ledger.of_run(self.path).write(self.path / name, data)

    def _check_format(self) -> None:
        """A folder of a newer format is not overwritten. A damaged manifest is written anew."""
        if self.manifest_path.is_file():
            with suppress(ValueError, RecursionError, OSError):
                self._refuse_newer(json.loads(self.manifest_path.read_bytes()))

    def _refuse_newer(self, stored: Any) -> None:
        with suppress(KeyError, TypeError):
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{self.manifest_path}: has format {stored['format']!r}, and this version reads up to {FORMAT}. "
                    "Upgrade fourworld."
                )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise self.damaged(repr(error)) from error

    def stored(self) -> dict[str, Any]:
        """The manifest as it was written."""
        if not self.manifest_path.is_file():
            raise InputError(f"{self.path}: has no manifest.json. Give the --out folder of a run that has finished.")
        with self._reading():
            stored = dict(json.loads(read_text(self.manifest_path)))
        self._refuse_newer(stored)
        return stored

    def fields(self) -> dict[str, Any]:
        """The manifest as JSON, in today's format."""
        stored = self.stored()
        with self._reading():
            if stored["format"] != FORMAT:
                return upgraded_manifest(stored)
            if not stored["plan_sha256"] or int(stored["versions"]["edition"]) <= format_2.EDITION:
                raise self.damaged("it lacks the plan's hash or the edition that its format has")
            return stored

    def check_plan_is_intact(self) -> None:
        """On the manifest as it was written, and by the rule of its format. Format 1 has no hash of its plan."""
        stored = self.stored()
        with self._reading():
            if stored["format"] == 1:
                return
            hash_of_plan = plan_sha256_of_format_2 if stored["format"] == 2 else plan_sha256
            if stored["plan_sha256"] != hash_of_plan(stored):
                raise self.damaged("plan_sha256: the plan has been changed")

    def check_outcomes_are_intact(self) -> None:
        stored = self.stored()
        if stored["format"] == FORMAT and stored.get("outcomes_sha256") != outcomes_sha256(stored):
            raise self.damaged("outcomes_sha256: a warning, or another part of it, was changed after the run")

    def kind(self) -> str:
        """Which workflow wrote the folder."""
        return str(self.fields().get("kind"))

    def read(self, kind: type[M]) -> M:
        try:
            return kind.model_validate_json(json.dumps(self.fields())).without_paths()
        except ValidationError as error:
            problem = error.errors()[0]
            raise self.damaged(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error

    def damaged(self, cause: str) -> InputError:
        return InputError(
            f"{self.manifest_path}: is damaged ({cause}). Ask for the folder as it was written, or run the original "
            "command again."
        )
