from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from pyg_augprop.backbones import embed
from pyg_augprop.backbones.image import ImageBackbone
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.data.examples import Examples
from pyg_augprop.data.folder import list_images

PLAIN = ViewSettings(count=0)


def test_a_frozen_backbone_ignores_train_mode_and_the_batch():
    backbone = ImageBackbone(BackboneSettings("resnet10t", 32, pretrained=False)).train()
    images = torch.rand(8, 3, 32, 32)
    torch.testing.assert_close(backbone(images)[:1], backbone(images[:1]), atol=1e-4, rtol=1e-4)


def test_a_vit_runs_at_the_configured_size(photos):
    settings = BackboneSettings("vit_small_patch14_dinov2.lvd142m", 28, pretrained=False)
    images = list_images(photos.folder).images[:2]
    values = embed.embed_images(images, ImageBackbone(settings), ViewSettings(), None).values
    assert values.shape == (3, 2, 384)


def test_weights_from_a_file_and_none_to_be_had(tmp_path, monkeypatch):
    settings = BackboneSettings("resnet10t", 32, pretrained=False)
    state = {k: v.contiguous() + 1 for k, v in ImageBackbone(settings).model.state_dict().items()}
    safetensors.torch.save_file(state, tmp_path / "w.safetensors")
    loaded = ImageBackbone(
        replace(settings, pretrained=True, weights=str(tmp_path / "w.safetensors"))
    )
    assert torch.equal(loaded.model.bn1.bias, state["bn1.bias"])

    def offline(*args, **kwargs):
        raise ConnectionError("no network")

    monkeypatch.setattr("timm.create_model", offline)
    with pytest.raises(OSError, match=r"no network.*backbone\.weights=FILE"):
        ImageBackbone(replace(settings, pretrained=True))


def test_broken_files_and_links_are_listed(photos, tmp_path):
    (photos.folder / "bad.avif").write_bytes(b"\0\0\0\x18ftypavif" + bytes(99))
    (photos.folder / "self.jpg").symlink_to("self.jpg")
    backbone = ImageBackbone(BackboneSettings(size=2))
    out = backbone.embed_examples(list_images(photos.folder), ViewSettings(), tmp_path)
    assert [out.ids[row] for row in out.unreadable] == ["bad.avif", "self.jpg"]
    assert (out.x.shape, torch.stack(out.views).shape, backbone.width) == (
        (47, 12),
        (2, 47, 12),
        12,
    )


def test_a_subject_at_one_end_is_seen():
    picture = np.zeros((40, 160, 3), "u1")
    picture[:, :40] = 255
    examples, backbone = Examples(["a"], [None], [picture]), ImageBackbone(BackboneSettings())
    out = backbone.embed_examples(examples, ViewSettings(count=8), None)
    assert out.x.mean() == pytest.approx(1 / 4, abs=0.01)
    assert torch.stack(out.views).mean(dim=2).min() > 1 / 6


def test_the_pool_settles_white_for_later_images(tmp_path):
    for name, value in {"bright.png": 3276, "dark.png": 161}.items():
        Image.fromarray(np.full((2, 2), value, "u2")).save(tmp_path / name)
    backbone = ImageBackbone(BackboneSettings(size=1))
    pool = backbone.embed_examples(list_images(tmp_path), PLAIN, None)
    assert (pool.x[:, 0] * 255).tolist() == pytest.approx([204, 10])
    dark = Examples(["dark"], [None], [tmp_path / "dark.png"])
    for later in (backbone, ImageBackbone.restore(backbone.describe(), {}, 2)):
        assert torch.equal(later.embed_examples(dark, PLAIN, None).x, pool.x[1:])
    each_its_own = ImageBackbone(BackboneSettings(size=1, white=0))
    x = each_its_own.embed_examples(list_images(tmp_path), PLAIN, None).x
    assert (x[:, 0] * 255).tolist() == pytest.approx([204, 161])


def test_a_training_batch_is_the_first_view_of_its_seed(photos):
    backbone, examples = ImageBackbone(BackboneSettings(size=4)), list_images(photos.folder)
    examples = backbone.embed_examples(examples, ViewSettings(seed=3), None)
    batch = backbone.training_batch(examples, [7, 2], seed=3)
    torch.testing.assert_close(backbone.embed(batch), examples.views[0][[7, 2]])
    assert not torch.equal(batch, backbone.training_batch(examples, [7, 2], seed=4))


class OnlyWhatAppleHas(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **kwargs or {})
        assert getattr(out, "dtype", None) not in (torch.float64, torch.bfloat16), func
        return out


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_apples_gpu_gets_no_float64_or_autocast(photos, monkeypatch, precision):
    backbone = ImageBackbone(BackboneSettings("test_vit", 32, False, None, precision, 8))
    examples = list_images(photos.folder)
    if torch.backends.mps.is_available():
        backbone.to("mps")
    else:
        monkeypatch.setattr(ImageBackbone, "device", torch.device("mps"))
    with OnlyWhatAppleHas():
        out = backbone.embed_examples(examples, ViewSettings(count=1), None)
    assert not backbone.mixed_precision
    assert (out.x.device.type, out.views[0].device.type, out.x.dtype) == (
        "cpu",
        "cpu",
        torch.float32,
    )
