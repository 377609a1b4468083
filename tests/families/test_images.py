import io
import json
import struct

import numpy as np
import PIL.Image
import pytest

from fourworld._families import image_search
from fourworld._families.errors import InputError
from fourworld._families.image_search import correlation
from fourworld._families.images import Image
from fourworld._families.labelled import Classes
from fourworld._families.records.images import ImageRecord, holds_images, read_images
from fourworld._families.records.skipped import noting
from fourworld._families.variants.images import degraded, faithful, moved


@pytest.fixture
def folder(tmp_path, pixels):
    for number, name in enumerate(["cat/a.png", "cat/b.PNG", "dog/puppies/c.bmp"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(pixels[0][number]).save(tmp_path / name)
    return tmp_path


def read(path, side=None):
    return [(record.label, record.image.pixels.tolist()) for record in read_images(path, side)]


def test_a_folder_gives_ids_labels_and_pixels_whatever_the_system_left_in_it(folder, pixels):
    (folder / "cat" / ".DS_Store").write_text("x")
    (folder / "cat" / "Thumbs.db").write_text("x")
    assert [record.id for record in read_images(folder, None)] == ["cat/a.png", "cat/b.PNG", "dog/puppies/c.bmp"]
    assert read(folder) == list(zip(["cat", "cat", "dog"], pixels[0][:3].tolist(), strict=True))


@pytest.mark.parametrize("form", ["grey", "grey and alpha", "16 bits", "palette", "alpha", "turned"])
def test_every_form_of_an_image_gives_its_pixels(folder, pixels, form):
    colour, grey = pixels[0][0], pixels[0][0][..., 0]
    saved, options = PIL.Image.fromarray(grey), {}
    if form == "16 bits":
        saved = PIL.Image.fromarray(grey.astype(np.uint16) * 257)
    elif form == "alpha":
        saved = PIL.Image.fromarray(colour).convert("RGBA")
    elif form == "turned":
        saved, options = PIL.Image.fromarray(np.rot90(colour)), {"exif": PIL.Image.Exif()}
        options["exif"][0x0112] = 6
    elif form != "grey":
        saved = saved.convert({"palette": "P", "grey and alpha": "LA"}[form])
    saved.save(folder / "cat" / "a.png", **options)
    assert read(folder)[0][1] == (colour if form in ("alpha", "turned") else np.dstack([grey] * 3)).tolist()


def test_mixed_sizes_are_refused_or_fitted(folder, pixels):
    PIL.Image.fromarray(np.pad(pixels[0][1], ((0, 0), (4, 4), (0, 0)))).save(folder / "cat" / "b.PNG")
    with pytest.raises(InputError, match=r"b\.PNG: its size is 24×16.*a\.png is 16×16.*image_size"):
        read(folder)
    assert read(folder, 16)[1][1] == pixels[0][1].tolist()


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("cat/a.png", lambda whole: whole[: len(whole) // 2], "corrupt"),
        ("cat/a.png", lambda whole: b"", "corrupt"),
        ("cat/a.png", lambda whole: b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "corrupt"),
        ("cat/a.png", lambda whole: b"P6 9000 9000 255 ", "limit"),
        ("cat/a.png", lambda whole: b"P6 90000 90000 255 ", "limit"),
        ("dog/notes.txt", lambda whole: b"a dog", "Move it out"),
    ],
)
def test_a_bad_file_is_named(folder, cli, tmp_path_factory, name, content, said):
    (folder / name).write_bytes(content((folder / "cat" / "a.png").read_bytes()))
    status, _, err = cli("mine", folder, "--out", tmp_path_factory.mktemp("out") / "families.jsonl")
    assert status == 2 and name in err and said in err


def test_arrays_may_be_laid_out_and_named_in_the_usual_ways(tmp_path, pixels):
    x, y = pixels[0][:6], pixels[1][:6]
    np.savez(tmp_path / "plain.npz", x=x, y=y)
    np.savez_compressed(tmp_path / "other.npz", Images=x.transpose(0, 3, 1, 2).astype(int), labels=y[:, None])
    np.savez(tmp_path / "grey.npz", x_train=x[..., 0], y_train=y)
    assert read(tmp_path / "plain.npz") == read(tmp_path / "other.npz")
    assert read(tmp_path / "grey.npz")[5] == ("2", x[5][..., [0, 0, 0]].tolist())


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"x": np.zeros((4, 8, 8, 3))}, "uint8"),
        ({"x": np.zeros((4, 3072), np.uint8)}, "shape"),
        ({"x": np.zeros((4, 8, 8, 3), np.uint8), "y": np.eye(4)}, "one for each"),
        ({"pictures": np.zeros((4, 8, 8, 3), np.uint8)}, "pictures"),
        ({"x": np.array([{}])}, "plain arrays"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, arrays, said):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=f"bad.npz.*{said}"):
        read(tmp_path / "bad.npz")


def test_a_torchvision_data_set_is_read_from_its_folder(tmp_path, pixels):
    raw, grey = tmp_path / "MNIST" / "raw", pixels[0][:4, :, :, 0]
    raw.mkdir(parents=True)
    for split in ("train", "t10k"):
        (raw / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, *grey.shape) + grey.tobytes())
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i4B", 2049, 4, 7, 1, 0, 3))
    assert read(type(tmp_path)(f"torchvision:mnist:{tmp_path}"))[0] == ("7", np.dstack([grey[0]] * 3).tolist())
    with pytest.raises(InputError, match="no such data set"):
        read(type(tmp_path)("torchvision:CIFAR11"))


def test_labels_are_numbers_or_sorted_names():
    assert Classes.of(map(str, range(11)), None, "f").numbers([("10", ""), ("2.0", "")]) == [10, 2]
    assert Classes.of(["dog", "cat"], None, "f").numbers([("Dog", ""), ("0", "")]) == [1, 0]
    with pytest.raises(InputError, match="f: the label 99 is out of range"):
        Classes.of(["0", "1", "99"], None, "f")
    for label in ("3", "-1", "1.5", "cat"):
        with pytest.raises(InputError, match=r"image 7: the label .* is out of range"):
            Classes.of(["0", "1"], 3, "f").numbers([(label, "image 7")])


def test_mine_finds_planted_near_duplicates_and_nothing_else(tmp_path, pixels, cli):
    images = [Image.of(array).fitted(32) for array in pixels[0][:200]]

    def compressed(image):
        PIL.Image.fromarray(image.pixels).save(file := io.BytesIO(), "JPEG", quality=60)
        return Image.of(np.asarray(PIL.Image.open(file)))

    changes = [compressed, lambda image: moved(image, 2, -1), lambda image: moved(image, 0, 1, 3, mirror=True)]
    planted = [changes[number % 3](images[number]) for number in range(60)]
    np.savez(tmp_path / "all.npz", x=[image.pixels for image in [*images, *planted, images[100]]])
    assert cli("mine", tmp_path / "all.npz", "--out", tmp_path / "found.jsonl")[0] == 0
    families = {row["id"]: row for row in map(json.loads, (tmp_path / "found.jsonl").read_text().splitlines())}
    pairs = {(int(row["id"]), int(sibling["id"])) for row in families.values() for sibling in row["siblings"]}
    assert {abs(one - other) for one, other in pairs} == {200} and len(pairs) >= 2 * 57
    assert families["100"] == {"id": "100", "siblings": [], "copies": ["260"]}


def test_a_crowd_of_images_gets_short_lists_and_hides_no_other_family(pixels, monkeypatch):
    rng, common, rare = np.random.default_rng(0), *(Image.of(array).fitted(32) for array in pixels[0][:2])
    crowd = [Image.of(common.pixels ^ rng.integers(0, 4, common.pixels.shape, np.uint8)) for _ in range(300)]
    images = [*crowd, rare, moved(rare, 0, 1), *[Image.of(pixels[0][2])] * 300]
    compared, correlations = [], image_search._correlations
    monkeypatch.setattr(image_search, "_correlations", lambda *given: compared.extend(given[2]) or correlations(*given))
    families = image_search.mine_images(ImageRecord(str(number), image, "", "") for number, image in enumerate(images))
    assert len(families) == len(images) and len(compared) <= 33 * 300
    assert all(family.truncated and 32 <= len(family.siblings) <= 256 for family in families[:300])
    assert [sibling.id for sibling in families[300].siblings] == ["301"] and not families[300].truncated
    assert all(family.truncated and len(family.copies) == 256 for family in families[302:])


def test_variants_are_never_the_image_and_faithful_ones_are_closer(pixels):
    rng, image, flat = np.random.default_rng(0), Image.of(pixels[0][0]).fitted(32), Image.of(pixels[0][0] * 0)
    assert np.array_equal(moved(image, 0, 2).pixels[:, 2:], image.pixels[:, :-2])
    assert all(faithful(given, rng, shift=1, degrees=0) != given for given in [image, flat] * 20)
    close, far = (np.mean([correlation(image, make(image, rng)) for _ in range(20)]) for make in (faithful, degraded))
    assert close > 0.8 > 0.6 > far


def test_a_stray_word_among_numbers_is_no_class():
    with pytest.raises(InputError, match="'n/a' stands among"):
        Classes.of(["0", "1", "2", "n/a"], None, "labels.csv")
    assert len(Classes.of(["0", "1", "none"], 3, "")) == 3 and Classes.of(["１", "０"], None, "").names == ("0", "1")


@pytest.mark.parametrize(
    ("classes", "digits", "columns"), [(12, 1, (0, 1, 4, 5, 6, 7, 8, 9, 10, 11, 2, 3)), (12, 2, None), (10, 1, None)]
)
def test_numbered_folders_that_image_folder_would_reorder(classes, digits, columns):
    folders = [f"{number:0{digits}}" for number in range(classes)]
    assert Classes.of(folders, None, "").columns_of_folders(folders) == columns


def test_a_readme_among_images_is_skipped_and_named(folder):
    (folder / "README.md").write_text("Cats and dogs")
    with noting() as said:
        assert holds_images(folder) and len(read(folder)) == 3
    assert len(said) == 1 and "README.md" in said[0]
