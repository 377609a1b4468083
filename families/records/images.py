"""Collections of images: a folder for each class, an .npz file, a torchvision data set, or rows in memory."""

import hashlib
import inspect
import json
import sys
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps

from fourworld._families.errors import InputError
from fourworld._families.files import MAX_FILE_BYTES
from fourworld._families.images import Image
from fourworld._families.records.folders import data_files
from fourworld._families.records.memory import RecordsInMemory, RecordSource, located
from fourworld._families.records.rows import DEFAULT_FIELDS, Fields, Row
from fourworld._families.records.skipped import Tally

TORCHVISION = "torchvision:"
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # not those that run another program
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif")
PIXEL_KEYS, LABEL_KEYS = ("x", "images", "x_train"), ("y", "labels", "y_train")
MAX_PIXELS = 64_000_000
MAX_COLLECTION_BYTES = 8 * 2**30


@dataclass(frozen=True)
class ImageRecord:
    id: str
    image: Image
    label: str  # empty if it has none
    place: str  # for messages
    is_in_folder: bool = False  # its label is the name of its folder


def holds_images(source: RecordSource) -> bool:
    path = located(source)
    if isinstance(path, RecordsInMemory):
        _, first_row = next(path.rows(), ("", {}))
        return "text" not in first_row and bool(_pictures(first_row))
    if str(path).startswith(TORCHVISION) or path.suffix.lower() in (".npz", *SUFFIXES):
        return True
    files = data_files(path, Tally(path)) if path.is_dir() else []
    images = [file for file in files if file.suffix.lower() in SUFFIXES]
    return bool(images) and len(images) >= len(files) / 2


def each_image(source: RecordSource, fields: Fields = DEFAULT_FIELDS) -> Iterator[ImageRecord]:
    """One at a time, at its own size."""
    path = located(source)
    if isinstance(path, RecordsInMemory):
        return _in_rows(path, fields)
    if str(path).startswith(TORCHVISION):
        return _data_set(str(path))
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return _arrays(path) if path.is_file() and path.suffix.lower() == ".npz" else _files(path)


def read_images(source: RecordSource, side: int | None, fields: Fields = DEFAULT_FIELDS) -> list[ImageRecord]:
    """All of one size: their own, or squares of `side` pixels."""
    records: list[ImageRecord] = []
    path = located(source)
    for record in each_image(path, fields):
        records.append(replace(record, image=record.image.fitted(side)) if side else record)
        check_same_size(records[0], records[-1])
        if len(records) * records[0].image.pixels.nbytes > MAX_COLLECTION_BYTES:
            raise InputError(f"{path}: holds more than the limit of 8 GiB of pixels. Lower the recipe's image_size.")
    return records


def check_same_size(first: ImageRecord, other: ImageRecord) -> None:
    if other.image.size != first.image.size:
        raise InputError(
            f"{other.place}: its size is {other.image.size}, and that of {first.place} is {first.image.size}. Set "
            "image_size in the recipe to the side at which the model reads images."
        )


def images_sha256(records: Iterable[ImageRecord]) -> str:
    """Identifies ids, pixels and labels, whatever format held them."""
    identities = [(record.id, record.image.sha256, record.label) for record in records]
    return hashlib.sha256(json.dumps(identities).encode()).hexdigest()


def _rgb(image: PIL.Image.Image, place: str) -> Image:
    """As torchvision's loader does it: grey is repeated, and alpha is dropped."""
    if image.mode.startswith("I;16"):  # Pillow would clip it to white
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise InputError(f"{place}: has 32-bit pixels, whose range is not known. Save it with 8 bits a channel.")
    if image.mode == "P":  # a palette may have a transparent colour
        image = image.convert("RGBA")
    return Image.of(np.asarray(image.convert("RGB")))


def _decode(file: Path) -> Image:
    too_large = f"{file}: has more than the limit of {MAX_PIXELS:,} pixels. Scale it down."
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            return _rgb(PIL.ImageOps.exif_transpose(image), str(file))
    except PIL.Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{file}: the image is corrupt or cut short ({error}). Replace or remove it.") from error


def _files(path: Path) -> Iterator[ImageRecord]:
    """An image's class is the folder in `path` that holds it; for a lone file, the folder that it lies in."""
    skipped = Tally(path)
    files = data_files(path, skipped) if path.is_dir() else [path]
    skipped.tell()
    if not files:
        raise InputError(f"{path}: is empty. Give a folder that has a folder of images for each class.")
    for file in files:
        if file.suffix.lower() not in SUFFIXES:
            remedy = "Move it out of the folder." if path.is_dir() else "Give an .npz file, or a folder for each class."
            raise InputError(f"{file}: is not an image ({', '.join(SUFFIXES)}). {remedy}")
    for file in files:
        parts = file.relative_to(path).parts if path.is_dir() else file.absolute().parts[-2:]
        label = parts[0] if len(parts) > 1 else ""
        yield ImageRecord("/".join(parts), _decode(file), label, str(file), is_in_folder=True)


def _pictures(row: Row) -> list[PIL.Image.Image]:
    return [value for value in row.values() if isinstance(value, PIL.Image.Image)]


def _in_rows(source: RecordsInMemory, fields: Fields) -> Iterator[ImageRecord]:
    """As in an .npz file, an image without an id is named by its index."""
    ids: set[str] = set()
    for index, (place, row) in enumerate(source.rows()):
        where, pictures = f"{source}, {place}", _pictures(row)
        if len(pictures) != 1:
            raise InputError(f"{where}: holds {len(pictures)} PIL images. Give each record one, and its label.")
        image_id, label = str(row.get(fields.id, index)), row.get(fields.label)
        if image_id in ids:
            raise InputError(f"{where}: duplicate id {image_id!r}. Results are reported by id, so give each its own.")
        ids.add(image_id)
        yield ImageRecord(image_id, _rgb(pictures[0], where), "" if label is None else str(label).strip(), where)
    if not ids:
        raise InputError(f"{source}: is empty. Give at least one image.")


def _load_arrays(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path}: holds more than the limit of 2 GiB. Use a folder for each class.")
        with np.load(path, allow_pickle=False) as arrays:
            names = {name.lower(): name for name in arrays}
            pixels = next((arrays[names[key]] for key in PIXEL_KEYS if key in names), None)
            labels = next((arrays[names[key]] for key in LABEL_KEYS if key in names), None)
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: is not a whole .npz file of plain arrays ({error}). Save it again.") from error
    if pixels is None:
        raise InputError(f"{path}: has no array named x; it has {', '.join(names)}. Name the images x, the labels y.")
    return pixels, labels


def _arrays(path: Path) -> Iterator[ImageRecord]:
    pixels, labels = _load_arrays(path)
    shape = pixels.shape
    if pixels.ndim == 3:
        pixels = pixels[..., None]
    elif pixels.ndim == 4 and shape[1] in (1, 3, 4) and shape[3] > 4:
        pixels = pixels.transpose(0, 2, 3, 1)
    if pixels.ndim != 4 or pixels.shape[3] not in (1, 3, 4) or min(pixels.shape[1:3]) <= 4 or not pixels.size:
        raise InputError(f"{path}: the images have the shape {shape}. Give (images, height, width, 3 channels).")
    if pixels.dtype.kind not in "iu" or pixels.min() < 0 or pixels.max() > 255:
        raise InputError(f"{path}: the pixels are {pixels.dtype}, not whole numbers from 0 to 255. Save them as uint8.")
    if labels is not None and labels.shape not in ((len(pixels),), (len(pixels), 1)):
        raise InputError(f"{path}: the labels have the shape {labels.shape}. Give one for each of {shape[0]} images.")
    channels = [0, 0, 0] if pixels.shape[3] == 1 else [0, 1, 2]
    for number, array in enumerate(pixels):
        label = "" if labels is None else labels.flat[number].astype(str).item().strip()
        image = Image.of(array[..., channels].astype(np.uint8))
        yield ImageRecord(str(number), image, label, f"{path}, image {number}")


def _data_set(given: str) -> Iterator[ImageRecord]:
    """torchvision:NAME, or torchvision:NAME:FOLDER. The default split is read, and fetched if the folder lacks it."""
    from torchvision import datasets

    name, _, root = given.removeprefix(TORCHVISION).partition(":")
    kinds = {known.lower(): getattr(datasets, known) for known in datasets.__all__}
    kind: Any = kinds.get(name.lower())
    if not hasattr(kind, "__getitem__"):
        raise InputError(f"{given}: torchvision has no such data set. Give one such as {TORCHVISION}CIFAR10.")
    options = {"download": True} if "download" in inspect.signature(kind).parameters else {}
    try:
        with redirect_stdout(sys.stderr):
            data = kind(root=root or Path.home() / ".cache" / "torchvision", **options)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{given}: cannot be loaded ({error}). Give its folder as {TORCHVISION}{name}:DIR.") from error
    for number in range(len(data)):
        image, label, *_ = data[number]
        place = f"{given}, image {number}"
        if not isinstance(image, PIL.Image.Image) or not isinstance(label, int | np.integer):
            raise InputError(f"{place}: is not one image with one class. Give a data set for classification.")
        yield ImageRecord(str(number), _rgb(image, place), str(label), place)
