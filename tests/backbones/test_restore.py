import json
import logging
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import timm
import torch
from timm.layers import resample_abs_pos_embed

from pyg_augprop import load_model
from pyg_augprop.backbones.base import sha256
from pyg_augprop.backbones.image import ImageBackbone
from pyg_augprop.backbones.rounding import other_roundings
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.data.folder import list_images

FORMAT_1 = Path(__file__).parent / "pixels_format_1"
VIT = BackboneSettings("hf-hub:someone/vit", 64)
RESAMPLE = """
import sys, torch
grid = torch.load(sys.argv[1])[:, 1:].unflatten(1, (10, 10)).permute(0, 3, 1, 2)
grid = torch.nn.functional.interpolate(grid, 4, mode="bicubic", antialias=True)
torch.save(grid.flatten(2).mT, sys.argv[1])
"""


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Stands in for the hub. Returns the weights of a tiny ViT, which a test may change."""
    state = timm.create_model("test_vit").state_dict()
    inputs = {"input_size": [3, 160, 160], "mean": [0.5] * 3, "std": [0.5] * 3}
    inputs |= {"fixed_input_size": True, "classifier": "head"}
    config = {"architecture": "test_vit", "num_classes": 1000, "pretrained_cfg": inputs}
    (tmp_path / "config.json").write_text(json.dumps(config))

    def download(repo_id, filename, **options):
        logging.getLogger("huggingface_hub.utils._http").warning("You are unauthenticated")
        safetensors.torch.save_file(state, tmp_path / "model.safetensors")
        return tmp_path / filename

    monkeypatch.setattr(timm.models._hub, "hf_hub_download", download)
    return state


def test_format_1_keeps_its_preprocessing_and_results(tmp_path):
    model, expected = load_model(FORMAT_1), json.loads((FORMAT_1 / "expected.json").read_text())
    examples, views = list_images(FORMAT_1), ViewSettings(count=1)
    ImageBackbone(BackboneSettings(size=2, white=0)).embed_examples(examples, views, tmp_path)
    for backbone in (model.backbone, ImageBackbone.restore(model.backbone.describe(), {}, 2)):
        out = backbone.embed_examples(examples, views, tmp_path)
        assert out.ids == expected["ids"]
        for name, value in {
            "x": out.x,
            "views": torch.stack(out.views),
            "logits": model.head(out.x),
        }.items():
            torch.testing.assert_close(value, torch.tensor(expected[name]), atol=1e-5, rtol=1e-4)


def test_a_hub_name_loads_quietly(published, caplog):
    backbone = ImageBackbone(VIT)
    assert torch.equal(backbone.model.cls_token, published["cls_token"])
    assert (backbone.size, backbone.width, backbone.own_weights()) == (64, 64, {})
    assert not caplog.records


def test_identity_is_that_of_the_weights_before_resampling(published):
    description = json.loads(json.dumps(ImageBackbone(VIT).describe()))
    features = [value for key, value in published.items() if not key.startswith("head.")]
    assert description["sha256"] == sha256([torch.full((6,), 0.5), *features])
    assert ImageBackbone.restore(description, {}, 2).describe() == description


@pytest.mark.parametrize("capability", [None, "default"])
def test_format_1_opens_after_another_cpu_resampled(published, tmp_path, capability):
    torch.save(published["pos_embed"], tmp_path / "table.pt")
    env = {key: value for key, value in os.environ.items() if key != "ATEN_CPU_CAPABILITY"}
    env |= {"ATEN_CPU_CAPABILITY": capability} if capability else {}
    subprocess.run([sys.executable, "-c", RESAMPLE, tmp_path / "table.pt"], env=env, check=True)
    backbone = ImageBackbone(VIT)
    backbone.model.pos_embed[:, 1:] = torch.load(tmp_path / "table.pt")
    description = backbone.describe() | {"sha256": sha256(backbone.state_dict().values())}
    assert ImageBackbone.restore(description, {}, 1).preprocessing.version == 1


@pytest.mark.parametrize(("old", "new"), [(37, 16), (37, 8), (37, 2), (37, 32), (14, 24)])
def test_this_cpus_rounding_is_among_the_others(old, new):
    table = torch.randn(1, 1 + old**2, 8)
    resampled = resample_abs_pos_embed(table, [new, new])
    assert any(map(resampled.equal, other_roundings(table, resampled, 1)))


@pytest.mark.parametrize("key", ["pos_embed", "blocks.0.mlp.fc1.weight"])
@pytest.mark.parametrize("version", [1, 2])
def test_different_weights_are_refused(published, key, version):
    backbone = ImageBackbone(VIT)
    description = backbone.describe()
    if version == 1:
        description["sha256"] = sha256(backbone.state_dict().values())
    published[key].view(-1)[-1] += 1e-3
    with pytest.raises(ValueError, match="not those that this model was trained on"):
        ImageBackbone.restore(description, {}, version)


def test_tuned_weights_travel_with_the_model(published):
    backbone = ImageBackbone(VIT)
    before, backbone.is_published = backbone.describe(), False
    backbone.model.norm.bias += 1
    description, weights = backbone.describe(), backbone.own_weights()
    assert description["sha256"] != before["sha256"]
    restored, images = ImageBackbone.restore(description, weights, 2), torch.rand(1, 3, 64, 64)
    assert torch.equal(restored(images), backbone(images))
    assert restored.describe() == description
    with pytest.raises(ValueError, match="do not fit"):
        ImageBackbone.restore(description | {"size": 32}, weights, 2)


@pytest.mark.parametrize(
    "change",
    [
        {"name": 3},
        {"name": "no_such_model"},
        {"name": "local-dir:/somewhere"},
        {"size": "224"},
        {"size": True},
        {"size": 300_000_000},
        {"precision": "float8"},
        {"weights_included": "no"},
        {"weights_included": True},
        {"sha256": None},
        {"preprocessing": []},
        {"preprocessing": {"version": 3, "white": 0}},
        {"preprocessing": {"version": 2, "white": math.nan}},
        {"preprocessing": {"version": 2, "white": 10**400}},
    ],
)
def test_a_damaged_description_is_refused(change):
    description = ImageBackbone(BackboneSettings()).describe() | change
    with pytest.raises(ValueError, match=next(iter(change))[:4] + "|white"):
        ImageBackbone.restore(description, {}, 2)
