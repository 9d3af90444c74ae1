import json
import pickle
import shutil
import sys

import numpy as np
import pytest
import torch

from pyg_augprop import fit, load_model
from pyg_augprop.backbones import stream
from pyg_augprop.backbones.base import backbone_class
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.backbones.tokens import by_length
from pyg_augprop.data.table import from_texts

pytest.importorskip("sentence_transformers")


def text_backbone(name, **settings):
    return backbone_class("text")(BackboneSettings(name, precision="float32", **settings))


def embedded(backbone, texts, cache=None):
    return backbone.embed_examples(from_texts(texts), ViewSettings(count=0), cache)


@pytest.fixture
def seen(monkeypatch):
    """The texts that an encoder is given."""
    kind, texts = backbone_class("text"), []
    monkeypatch.setattr(kind, "embed", lambda self, batch: texts.extend(batch) or self(batch))
    return texts


def test_embeddings_are_those_of_encode(tiny_model, tickets, seen, caplog):
    texts = [*tickets.table.body, "late\r\nparcel", "refund " * 10**5, "lost", "lost", " ", None]
    backbone = text_backbone(tiny_model)
    out = embedded(backbone, texts)
    expected = backbone.model.encode(texts[:-2], convert_to_tensor=True)
    torch.testing.assert_close(out.embeddings()[0], expected)
    assert len(seen) == len(set(texts[:-2]))
    assert list(out.unreadable) == [64, 65]
    assert "reads 16 tokens (1 of 64): 61" in caplog.text
    assert "script" not in caplog.text


def test_inner_layers_add_to_the_output():
    texts, name = ["Where is my card?", "Hello"], "sentence-transformers/all-MiniLM-L6-v2"
    plain = text_backbone(name, inner_layers=False)
    output = plain.model.encode(texts, convert_to_tensor=True)
    torch.testing.assert_close(plain(texts), output)
    found = (backbone := text_backbone(name))(texts)
    assert pickle.loads(pickle.dumps(backbone))(texts).equal(found)
    for text, row, last in zip(texts, found, output, strict=True):  # Alone, and so without padding.
        tokens = plain.model.tokenizer(text, return_tensors="pt")
        layers = plain.model.transformers_model(**tokens, output_hidden_states=True).hidden_states
        inner = torch.cat(layers[1:6]).mean(dim=(0, 1))
        expected = last + inner / inner.norm()
        torch.testing.assert_close(row, expected / expected.norm())


def test_a_default_prompt_is_used(tiny_model):
    backbone = text_backbone(tiny_model)
    backbone.model.prompts["own"], backbone.model.default_prompt_name = "price ", "own"
    torch.testing.assert_close(
        backbone(["late"]), backbone.model.encode(["late"], convert_to_tensor=True)
    )


def test_static_embeddings_work(tiny_model, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    static = StaticEmbedding(text_backbone(tiny_model).model.tokenizer, embedding_dim=4)
    model, texts = SentenceTransformer(modules=[static], device="cpu"), ["late parcel", "refund"]
    model.save(str(tmp_path / "static"), create_model_card=False)
    found = embedded(text_backbone(str(tmp_path / "static")), texts, tmp_path).x
    torch.testing.assert_close(found, model.encode(texts, convert_to_tensor=True))


def test_batches_hold_like_lengths_within_the_budget():
    lengths = np.array([2, 9, 3, 40, 2, 10, 3])
    assert list(by_length(list(range(7)), lengths, 20)) == [[3], [5, 1], [2, 6, 0, 4]]
    assert list(by_length([0, 1, 2], lengths, 20, size=2)) == [[1, 2], [0]]


def test_a_stopped_run_resumes(tiny_model, tickets, tmp_path, seen, monkeypatch):
    monkeypatch.setattr(stream, "_SECONDS_A_PIECE", 0)
    backbone, texts = text_backbone(tiny_model, batch_size=8), list(tickets.table.body)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        run = type(backbone).embed
        patch.setattr(
            type(backbone), "embed", lambda *args: 1 / 0 if len(seen) == 24 else run(*args)
        )
        embedded(backbone, texts, tmp_path)
    resumed = embedded(backbone, texts, tmp_path).x
    assert sorted(seen) == sorted(set(texts))
    torch.testing.assert_close(resumed, embedded(backbone, texts).x)


def test_other_pooling_is_not_taken_from_the_cache(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    first = embedded(text_backbone(str(folder)), ["late parcel"], tmp_path).x
    config = folder / "1_Pooling/config.json"
    config.write_text(config.read_text().replace('"mean"', '"cls"'))
    assert not torch.allclose(
        first, embedded(text_backbone(str(folder)), ["late parcel"], tmp_path).x
    )


@pytest.mark.parametrize("text", ["привет привет", "我的包裹还没有到"])
def test_an_unknown_script_is_called_out(tiny_model, caplog, text):
    embedded(text_backbone(tiny_model), ["late parcel", "café refund", text])
    assert "script of 1 of 3 texts (2)" in caplog.text
    assert "paraphrase-multilingual-MiniLM-L12-v2" in caplog.text


def test_no_kernel_is_fetched_from_the_hub(tiny_model):
    parts = text_backbone(tiny_model).modules()
    assert {part.use_kernels for part in parts if hasattr(part, "use_kernels")} == {False}


def test_a_saved_model_needs_no_other_folder(tiny_model, tickets, tmp_path):
    folder, texts = shutil.copytree(tiny_model, tmp_path / "model"), list(tickets.table.body)
    result = fit(texts, list(tickets.table.label), backbone=folder)
    assert result.predictions.label.tolist() == tickets.truth
    result.save(tmp_path / "run")
    shutil.rmtree(folder)
    model = load_model(tmp_path / "run")
    assert model.predict(texts).equals(result.predict(texts))
    assert model.classes[model(["refund invoice price"]).argmax()] == "billing"
    assert model.predict(["", "late parcel lost"]).label.tolist()[1] == "delivery"
    assert model.predict([""]).status.tolist() == ["unreadable"]
    with pytest.raises(FileNotFoundError, match="Put a text in a list"):
        model.predict("my parcel is late " * 50)


def test_a_saved_file_stays_in_its_folder():
    description = {"name": "x", "precision": "auto", "weights_included": True, "sha256": ""}
    with pytest.raises(ValueError, match="outside its folder"):
        backbone_class("text").restore(description, {"../x": torch.zeros(1, dtype=torch.uint8)}, 3)


def test_a_published_model_is_named_and_checked(tmp_path, caplog):
    texts = ["I was charged twice", "Please refund my money", "I forgot my password"]
    result = fit([*texts, "I cannot log in"], ["pay", None, "login", None], backbone="minilm")
    assert result.predictions.label.tolist() == ["pay", "pay", "login", "login"]
    result.save(tmp_path)
    assert (tmp_path / "model.safetensors").stat().st_size < 10**6
    foreign = [
        "Где моя посылка?",
        "パスワードを忘れました",
        "我的包裹还没有到",
        "비밀번호를 잊어버렸어요",
        "मेरा पार्सल कहाँ है",
    ]
    model = load_model(tmp_path)
    assert model.predict(["Where is my invoice? 😀", *foreign]).label[0] == "pay"
    assert "script of 5 of 6" in caplog.text
    description = json.loads((tmp_path / "model.json").read_bytes())
    description["backbone"]["sha256"] = "0"
    (tmp_path / "model.json").write_text(json.dumps(description))
    with pytest.raises(ValueError, match="not those that this model was trained on"):
        load_model(tmp_path)


def test_what_is_wrong_is_named(tiny_model, tmp_path, monkeypatch):
    texts, labels = ["late", "refund"], ["a", "b"]
    for settings, message in [
        ({"backbone": "resnet18"}, "are for images"),
        ({"backbone": tmp_path}, "backbone.name=FOLDER"),
        ({"backbone": tiny_model, "views": 2}, "can have views"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            fit(texts, labels, **settings)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    monkeypatch.delitem(sys.modules, "pyg_augprop.backbones.text")
    with pytest.raises(ImportError, match=r'pip install "\.\[text\]" in a checkout'):
        fit(texts, labels)


def test_the_weights_are_hashed_once(tiny_model, tmp_path, monkeypatch):
    backbone, hashed = text_backbone(tiny_model), []
    monkeypatch.setattr(
        "pyg_augprop.backbones.text.sha256", lambda tensors: hashed.append(tensors) or "digest"
    )
    for text in ("late", "refund"):
        embedded(backbone, [text], tmp_path)
    assert backbone.describe()["sha256"] == "digest" and len(hashed) == 1
