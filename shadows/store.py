"""Observations and weights on disk, each under the hash of all that produced it."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fourworld._families.errors import InputError
from fourworld._families.files import make_folder, write_bytes
from fourworld._shadows.observations import Arrays

DEFAULT_WEIGHTS_GB = 2.0


def checksum(key: str, arrays: Arrays) -> str:
    total = hashlib.sha256(key.encode())
    for name, values in sorted(arrays.items()):
        total.update(f"{name}:{values.dtype}:{values.shape}".encode())
        total.update(values.ravel().data)
    return total.hexdigest()


def _write(path: Path, arrays: Arrays) -> None:
    arrays = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    write_bytes(path, save(arrays, metadata={"sha256": checksum(path.stem, arrays)}))


def _read(path: Path) -> Arrays | None:
    """None if the file is missing, cut short, altered or renamed."""
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
            return arrays if (file.metadata() or {}).get("sha256") == checksum(path.stem, arrays) else None
    except (FileNotFoundError, SafetensorError, TypeError):
        return None


class Store:
    """Nothing is ever deleted: a changed input has another key."""

    def __init__(self, root: Path, *, weights_gb: float = DEFAULT_WEIGHTS_GB) -> None:
        self.root = root
        self._weights_limit_bytes = weights_gb * 1e9

    def _path(self, kind: str, key: str) -> Path:
        return self.root / kind / f"{key}.safetensors"

    def observation_path(self, key: str) -> Path:
        return self._path("observations", key)

    def has_observation(self, key: str) -> bool:
        return _read(self.observation_path(key)) is not None

    def observation(self, key: str) -> Arrays:
        arrays = _read(self.observation_path(key))
        if arrays is None:
            raise InputError(
                f"{self.observation_path(key)}: is missing, cut short or altered. "
                "Run the original command again: it makes only this observation anew."
            )
        return arrays

    def put_observation(self, key: str, observation: Arrays) -> None:
        _write(self.observation_path(key), observation)

    def texts(self, key: str) -> list[list[str]] | None:
        """What a generator model wrote."""
        arrays = _read(self._path("texts", key))
        return None if arrays is None else json.loads(arrays["json"].tobytes())

    def put_texts(self, key: str, texts: list[list[str]]) -> None:
        _write(self._path("texts", key), {"json": np.frombuffer(json.dumps(texts).encode(), np.uint8)})

    def weights(self, key: str) -> Arrays | None:
        return _read(self._path("weights", key))

    def has_weights(self, key: str) -> bool:
        return self._path("weights", key).exists()

    def free_weights_bytes(self) -> float:
        """Weights only save time, so they never take the room that observations need."""
        used = sum(path.stat().st_size for path in self.root.glob("weights/*.safetensors"))
        make_folder(self.root)
        return max(0.0, min(self._weights_limit_bytes - used, shutil.disk_usage(self.root).free / 2 - used))

    def put_weights(self, key: str, weights: Arrays) -> None:
        """Keep the weights if their limit leaves room, so that a new query needs no retraining."""
        if sum(values.nbytes for values in weights.values()) <= self.free_weights_bytes():
            _write(self._path("weights", key), weights)
