import csv
import itertools
import json
import runpy
import string
import sys
from contextlib import nullcontext
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch_geometric import EdgeIndex


def needs(package):
    return pytest.mark.skipif(find_spec(package) is None, reason=f"{package} is not installed")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    """Runs a test with its tensors on each device."""
    with torch.device("cuda") if request.param == "cuda" else nullcontext():
        yield request.param


@pytest.fixture(params=["exact", pytest.param("torch_cluster", marks=needs("torch_cluster"))])
def backend(request):
    return request.param


@pytest.fixture(
    params=[
        "edge_index",
        "EdgeIndex",
        "coo",
        "csr",
        "csc",
        pytest.param("SparseTensor", marks=needs("torch_sparse")),
    ]
)
def as_adjacency(request):
    """Turns edges and weights into one of PyG's forms, and the `edge_weight` to go with it."""

    def convert(edge_index, weight, size):
        if request.param == "edge_index":
            return edge_index, weight
        if request.param == "EdgeIndex":
            return EdgeIndex(edge_index, sparse_size=(size, size)), weight
        if request.param == "SparseTensor":
            from torch_sparse import SparseTensor

            return SparseTensor.from_edge_index(edge_index.flip(0), weight, (size, size)), None
        matrix = torch.sparse_coo_tensor(edge_index.flip(0), weight, (size, size)).coalesce()
        return getattr(matrix, f"to_sparse_{request.param}")(), None

    return convert


class Run:
    """A finished run's folder."""

    def __init__(self, folder):
        self.folder = folder

    @property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_bytes())

    def rows(self, name):
        with (self.folder / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    @property
    def given(self):
        return {r["id"]: r["label"] for r in self.rows("predictions.csv") if r["status"] == "given"}

    def answer(self, truth, count):
        """Fills in the top of the review list, as a spreadsheet would. Returns the answers."""
        table = pd.read_csv(self.folder / "review.csv", dtype=str)
        top = table.index[table.label.isna()][:count]
        table.loc[top, "label"] = table.id[top].map(truth)
        table.to_csv(self.folder / "review.csv", index=False, sep=";", encoding="utf-8-sig")
        return dict(zip(table.id[top], table.label[top], strict=True))


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def command(monkeypatch):
    """Runs `python -m pyg_augprop.NAME` in this process, which spares each test the imports."""

    def run(name, *overrides):
        monkeypatch.setattr(sys, "argv", [name, *map(str, overrides)])
        runpy.run_module(f"pyg_augprop.{name}", run_name="__main__")

    return run


@pytest.fixture
def train(command, tmp_path):
    numbers = itertools.count()

    def run(*overrides, folder=None):
        folder = folder or tmp_path / f"run{next(numbers)}"
        command("train", "report=false", *overrides, f"hydra.run.dir={folder}")
        return Run(folder)

    return run


@pytest.fixture
def photos(tmp_path):
    """A flat folder of 45 noisy images in three colours, and a table that labels 12 of them."""
    folder, rng, names = tmp_path / "photos", np.random.default_rng(0), ("red", "green", "blue")
    folder.mkdir()
    for number in range(45):
        pixels = rng.integers(0, 110, (20 + number % 4, 24, 3), dtype=np.uint8)
        pixels[..., number % 3] += 140
        Image.fromarray(pixels).save(folder / f"{number:02}.jpg")
    table = tmp_path / "labels.csv"
    table.write_text("file,label\n" + "".join(f"{n:02}.jpg,{names[n % 3]}\n" for n in range(12)))
    settings = ["data=folder", f"data.root={folder}", f"data.labels_file={table}"]
    settings += ["backbone=pixels", "backbone.size=4"]
    truth = {f"{number:02}.jpg": names[number % 3] for number in range(45)}
    return SimpleNamespace(folder=folder, table=table, settings=settings, truth=truth)


TOPICS = {
    "billing": ["invoice", "refund", "charge", "payment", "price"],
    "login": ["password", "account", "locked", "reset", "code"],
    "delivery": ["parcel", "late", "courier", "address", "lost"],
}


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of an untrained sentence-transformers model, which reads 16 tokens."""
    sentence_transformers = pytest.importorskip("sentence_transformers")
    from transformers import BertConfig, BertModel, BertTokenizer

    folder, letters = tmp_path_factory.mktemp("tiny"), string.ascii_lowercase + "привет"
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *itertools.chain(*TOPICS.values())]
    words = dict.fromkeys([*words, *letters, *(f"##{letter}" for letter in letters)])
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 16}
    bert = BertModel(
        BertConfig(vocab_size=len(words), num_hidden_layers=1, num_attention_heads=2, **sizes)
    )
    bert.save_pretrained(folder / "bert")
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder / "bert")
    model = sentence_transformers.SentenceTransformer(str(folder / "bert"), device="cpu")
    model.save(str(folder / "model"), create_model_card=False)
    return str(folder / "model")


@pytest.fixture
def tickets():
    """60 texts on three topics with ids. `truth` is complete, and `label` has the first 12."""
    rng, topics = np.random.default_rng(0), list(TOPICS) * 20
    texts = [" ".join(rng.choice(TOPICS[topic], 6)) for topic in topics]
    table = pd.DataFrame({"ticket_id": [f"T-{900 - n}" for n in range(60)], "body": texts})
    return SimpleNamespace(table=table.assign(label=topics[:12] + [None] * 48), truth=topics)
