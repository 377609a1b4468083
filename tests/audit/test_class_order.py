"""Image folders named 0 to 11, for a model that has them in the order of ImageFolder or in that of numbers."""

import numpy as np
import PIL.Image
import pytest
from safetensors.torch import save_file
from torchvision.datasets import ImageFolder

import fourworld
from experiments.stock_images import train_stock_images
from fourworld._audit.leakage import workflow
from fourworld._audit.leakage.request import LeakageRequest
from fourworld._audit.modalities.labelled.class_order import in_label_order
from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._shadows.recipe import ImageRecipe
from fourworld._shadows.store import Store

RECIPE = {"width": 4, "epochs": 8.0, "learning_rate": 0.05, "batch_size": 16, "crop": 0, "flip": False}
RECIPE |= {"train_size": 48}
SPANS = {"members": range(96), "nonmembers": range(96, 192), "corpus": range(192, 400), "claims": (101, 107)}


@pytest.fixture(scope="module")
def case(pixels, tmp_path_factory):
    """Each class has a colour. "numbered" is the same folders, renamed to the model's own numbers."""
    folder, labels = tmp_path_factory.mktemp("classes"), np.arange(900) % 12
    colours = np.array([(red, green, blue) for red in (-60, 0, 60) for green in (-60, 60) for blue in (-60, 60)])
    images = (pixels[0] + colours[labels][:, None, None]).clip(0, 255).astype(np.uint8)

    def save(naming, name_of):
        for role, span in SPANS.items():
            for number in span:
                (of_class := folder / naming / role / name_of(labels[number])).mkdir(parents=True, exist_ok=True)
                PIL.Image.fromarray(images[number]).save(of_class / f"{number}.png")

    save("trained", str)
    loaded = ImageFolder(folder / "trained" / "members")
    save("numbered", lambda label: str(loaded.class_to_idx[str(label)]))
    records = [Labelled(Image.of(np.asarray(image)), label) for image, label in loaded]
    save_file(
        train_stock_images("resnet9", 12, records, ImageRecipe(**RECIPE), 0).state_dict(), folder / "model.safetensors"
    )
    return folder


def arguments(case, naming, *roles):
    settings = {"base": "resnet9", "recipe": RECIPE, "jobs": 1, "model": case / "model.safetensors"}
    return settings | {role: case / naming / role for role in roles}


def test_leakage_gives_the_same_scores_in_either_order(case, tmp_path):
    def measure(naming, **changes):
        given = arguments(case, naming, "members", "nonmembers") | changes
        return workflow.leakage(LeakageRequest(**given, scores=["loss"], out=tmp_path / naming))

    def losses(result):
        return {record.id.partition("/")[2]: record.scores["loss"] for record in result.records}

    trained, numbered = measure("trained"), measure("numbered", show_text=True)
    assert losses(trained) == pytest.approx(losses(numbered), abs=1e-4)
    assert trained.accuracy.nonmembers.low > 2 / 12  # the other order fits only two classes
    assert ["classes-reordered" in {one.kind for one in result.warnings} for result in (trained, numbered)] == [
        True,
        False,
    ]
    with pytest.raises(fourworld.InputError, match="do not show one order"):
        measure("trained", nonmembers=case / "numbered" / "nonmembers")


def test_an_audit_reads_the_claims_own_class_from_the_weights_and_from_the_owners_answers(case, tmp_path):
    given = arguments(case, "trained", "claims", "corpus") | {"shadows": 4, "alpha": 0.2, "out": tmp_path / "out"}
    given["recipe"] = RECIPE | {"epochs": 1.0}

    def losses():
        scores = fourworld.scores(folder=given["out"]).query("role == 'audited'")
        return dict(zip(scores.id, scores.loss, strict=True))

    sides = arguments(case, "numbered", "members", "nonmembers")
    numbered = workflow.leakage(LeakageRequest(**sides, scores=["loss"], out=tmp_path / "leak"))
    expected = {
        f"{number % 12}/{number}.png": record.scores["loss"]
        for record in numbered.records
        for number in SPANS["claims"]
        if record.id.endswith(f"/{number}.png")
    }
    fourworld.audit(**given)
    assert losses() == pytest.approx(expected, abs=1e-4) and len(expected) == 2

    answers = tmp_path / "answers.safetensors"
    fourworld.observe(queries=given["out"] / "queries.json", model=given.pop("model"), out=answers)
    result = fourworld.audit(**given, observations=answers)
    assert losses() == pytest.approx(expected, abs=1e-4) and "classes-reordered" in {
        one.kind for one in result.warnings
    }
    assert fourworld.verify(folder=given["out"]).files


def test_answers_that_fit_neither_order_are_refused(tmp_path):
    rng, store = np.random.default_rng(0), Store(tmp_path)
    store.put_observation("noise", {"logits": rng.normal(size=(240, 12))})
    places = [(query, query % 12) for query in range(240)]
    with pytest.raises(fourworld.InputError, match="padded with zeros"):
        in_label_order("noise", (0, 1, 4, 5, 6, 7, 8, 9, 10, 11, 2, 3), [places], store)
