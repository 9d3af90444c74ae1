"""Embedding a folder of images."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets.folder import default_loader

from benchmarks.speed.timing import Race
from pyg_augprop import AugPropClassifier
from pyg_augprop.backbones.embed import embed_images
from pyg_augprop.backbones.image import ImageBackbone
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.data.folder import read_folder


class _Files(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path], transform: transforms.Compose) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> Tensor:
        return self.transform(default_loader(self.paths[row]))


@torch.no_grad()
def _plain_loop(paths: list[Path], backbone: ImageBackbone, model: torch.nn.Module) -> Tensor:
    resize = transforms.Resize((backbone.size,) * 2, transforms.InterpolationMode.BICUBIC)
    normalize = transforms.Normalize(backbone.mean.cpu(), backbone.std.cpu())
    files = _Files(paths, transforms.Compose([resize, transforms.ToTensor(), normalize]))
    workers = torch.get_num_threads() - 1
    start = "fork" if workers else None  # Any other way would have each worker import torch anew.
    loader = DataLoader(files, batch_size=64, num_workers=workers, multiprocessing_context=start)
    return torch.cat([model(batch.to(backbone.device)).cpu() for batch in loader])


def _embedding(
    settings: BackboneSettings, paths: list[Path], labels: np.ndarray, device: str
) -> Race:
    backbone = ImageBackbone(settings).to(device)
    size = {"img_size": settings.size} if "vit" in settings.name else {}
    model = timm.create_model(settings.name, pretrained=True, num_classes=0, **size)

    def probe_accuracy(x: Tensor) -> str:
        probe = AugPropClassifier("probe").fit(x[::2], labels[::2])
        return f"probe {probe.score(x[1::2], labels[1::2]):.1%}"

    contestants = {
        "ours": lambda: embed_images(paths, backbone, ViewSettings(count=0), None).values[0],
        "timm DataLoader loop": partial(_plain_loop, paths, backbone, model.eval().to(device)),
    }
    name = f"embedding {len(paths):,} files, {settings.name.split('.')[0]} at {settings.size} px"
    return Race(name, contestants, probe_accuracy)


def races(folder: Path) -> Iterator[Race]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    pool = read_folder(folder, has_table=False)
    for name, size, count in (
        ("resnet18.tv_in1k", 128, 2000),
        ("vit_small_patch16_224.augreg_in21k_ft_in1k", 224, 300),
    ):
        step = max(1, len(pool.ids) // (count * (1 if device == "cpu" else 25)))
        labels = np.array(pool.labels[::step])
        yield _embedding(BackboneSettings(name, size), pool.images[::step], labels, device)
