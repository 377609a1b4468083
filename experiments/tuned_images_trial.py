"""`leakage` on a ResNet-18 that a plain loop tuned from ImageNet's weights on CIFAR images."""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

import fourworld
from experiments.classifier_trial import write_figures
from experiments.stock_images import train_stock_images
from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._shadows.recipe import ImageRecipe

BASE = "timm/resnet18.a1_in1k"
TRAINED, TESTED = 3000, 600  # the method was chosen on the first 6,000 images of CIFAR-10, so the last are used
RECIPE = ImageRecipe(architecture="resnet18", epochs=2.0, optimizer="adamw", learning_rate=5e-4, batch_size=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an .npz file with x and y")
    parser.add_argument("--augment", action="store_true", help="train with random crops and mirroring")
    parser.add_argument("--out", type=Path, default=Path("runs/tuned-images"))
    parser.add_argument("--results", type=Path, default=Path("experiments/results"))
    arguments = parser.parse_args()
    name = "augmented" if arguments.augment else "plain"
    recipe = RECIPE if arguments.augment else RECIPE.model_copy(update={"crop": 0, "flip": False})
    images, out = np.load(arguments.images), arguments.out / name
    pixels, labels = (images[key][-TRAINED - TESTED :] for key in "xy")
    out.mkdir(parents=True, exist_ok=True)
    np.savez(out / "members.npz", x=pixels[:TESTED], y=labels[:TESTED])
    np.savez(out / "nonmembers.npz", x=pixels[TRAINED:], y=labels[TRAINED:])

    base = hf_hub_download(BASE, "model.safetensors")
    if not (out / "tuned.safetensors").exists():
        start = {key: weight for key, weight in load_file(base).items() if not key.startswith("fc.")}
        trained = list(map(Labelled, map(Image.of, pixels[:TRAINED]), labels[:TRAINED].tolist()))
        model = train_stock_images("resnet18", int(labels.max()) + 1, trained, recipe, 1, start)
        save_file(model.state_dict(), out / "tuned.safetensors")
    result = fourworld.leakage(
        model=out / "tuned.safetensors",
        base=base,
        members=out / "members.npz",
        nonmembers=out / "nonmembers.npz",
        recipe={"architecture": RECIPE.architecture},
        out=out / "leakage",
        jobs=1,
    )
    write_figures(result, arguments.results / f"classifier_cifar_{name}.csv")


if __name__ == "__main__":
    main()
