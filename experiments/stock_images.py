"""An image classifier trained as torchvision's tutorials do it: a `DataLoader` of transformed PIL images."""

from collections.abc import Sequence
from typing import Any

import PIL.Image
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import fourworld
from fourworld._families.images import Image
from fourworld._families.labelled import Labelled
from fourworld._shadows.recipe import ImageRecipe


class _Images(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, records: Sequence[Labelled[Image]], recipe: ImageRecipe, *, augment: bool) -> None:
        steps: list[Any] = [transforms.ToTensor(), transforms.Normalize(recipe.normalise.mean, recipe.normalise.std)]
        if augment and recipe.flip:
            steps.insert(0, transforms.RandomHorizontalFlip())
        if augment and recipe.crop:
            steps.insert(0, transforms.RandomCrop(records[0].content.pixels.shape[:2], padding=recipe.crop))
        self._records, self._transform = records, transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image, label = self._records[index]
        return self._transform(PIL.Image.fromarray(image.pixels)), label


def train_stock_images(
    name: str, classes: int, records: Sequence[Labelled[Image]], recipe: ImageRecipe, seed: int, start: Any = None
) -> torch.nn.Module:
    """For recipes with AdamW and one cycle. `start` has weights for all but the head."""
    torch.manual_seed(seed)
    model = fourworld.network(name=name, classes=classes, width=recipe.width)
    model.load_state_dict(start or {}, strict=False)
    loader = DataLoader(_Images(records, recipe, augment=True), recipe.batch_size, shuffle=True)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=recipe.weight_decay, fused=True)
    steps = recipe.steps(len(records))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, recipe.learning_rate, steps, cycle_momentum=False)
    for _ in range(int(recipe.epochs)):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


@torch.no_grad()
def stock_logits(model: torch.nn.Module, records: Sequence[Labelled[Image]], recipe: ImageRecipe) -> torch.Tensor:
    loader = DataLoader(_Images(records, recipe, augment=False), recipe.batch_size)
    return torch.cat([model(images) for images, _ in loader])
