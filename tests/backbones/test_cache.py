import errno
from pathlib import Path

import pytest
import torch
from PIL import Image

from pyg_augprop.backbones import embed, stream
from pyg_augprop.backbones.image import ImageBackbone
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.data.folder import list_images

PIXELS = BackboneSettings(size=4)


@pytest.fixture
def cached(photos, tmp_path, monkeypatch):
    """Embeds the first images with a cache, and says how many the encoder saw."""
    images, seen, cut = list_images(photos.folder).images, [], ImageBackbone.view_batch
    monkeypatch.setattr(
        ImageBackbone, "view_batch", lambda *args: seen.extend(args[1]) or cut(*args)
    )
    monkeypatch.setattr(stream, "_SECONDS_A_PIECE", 0)

    def run(count=45, settings=PIXELS, **views):
        seen.clear()
        out = embed.embed_images(
            images[:count], ImageBackbone(settings), ViewSettings(**views), tmp_path
        )
        return out.values, len(seen)

    return run


def test_only_new_or_changed_images_are_embedded(cached, photos):
    first, _ = cached(30)
    values, seen = cached()
    assert seen == 15
    assert torch.equal(values[:, :30], first)
    assert not torch.equal(values[1], values[2])
    assert cached()[1] == 0
    Image.new("RGB", (9, 9)).save(photos.folder / "03.jpg")
    assert cached()[1] == 1
    assert cached(seed=1)[1] == cached(settings=BackboneSettings(size=5))[1] == 45


def a_piece_with_views(cache):
    return max(cache.glob("*/*.safetensors"), key=lambda piece: piece.stat().st_size)


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-900] + bytes(900)])
def test_a_damaged_piece_is_made_again(cached, tmp_path, damage):
    clean, _ = cached()
    piece = a_piece_with_views(tmp_path)
    piece.write_bytes(damage(piece.read_bytes()))
    values, seen = cached()
    assert 0 < seen <= 8
    assert torch.equal(values, clean)


def test_preprocessing_is_part_of_the_key(cached):
    cached()
    assert cached(settings=BackboneSettings(size=4, white=4095))[1] == 45


def refuse(*args, **kwargs):
    raise OSError(errno.EROFS, "Read-only file system")


def test_a_read_only_cache_is_read_and_not_needed(cached, tmp_path, monkeypatch, caplog):
    clean, _ = cached(24)
    piece = a_piece_with_views(tmp_path)
    piece.write_bytes(b"damaged")
    for write in ("mkdir", "unlink"):
        monkeypatch.setattr(Path, write, refuse)
    values, seen = cached()
    assert seen == 45 - 16
    assert torch.equal(values[:, :24], clean)
    assert caplog.text.count("not cached") == 1


def test_pieces_that_may_not_be_read_are_left_alone(cached, monkeypatch):
    cached()
    with monkeypatch.context() as patch:
        patch.setattr("safetensors.safe_open", refuse)
        assert cached()[1] == 45
    assert cached()[1] == 0


def test_a_file_in_place_of_the_cache(photos, caplog):
    examples = list_images(photos.folder)
    out = ImageBackbone(PIXELS).embed_examples(examples, ViewSettings(), photos.table)
    assert out.x.shape == (45, 48)
    assert "cache_dir=DIR" in caplog.text
