import re
import runpy
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.utils import stochastic_blockmodel_graph

from benchmarks.common import load
from tests.conftest import needs

ROOT = Path(__file__).parents[1]


class Communities(InMemoryDataset):
    """Stands in for Cora, which would have to be downloaded."""

    def __init__(self, *_, labels=5, features=True, alike=True):
        super().__init__()
        y, train = torch.arange(300) // 100, torch.arange(300) % 100 < labels
        linked = torch.eye(3) if alike else 1 - torch.eye(3)
        edge_index = stochastic_blockmodel_graph([100] * 3, 0.08 * linked + 0.005)
        x = 2 * torch.eye(8)[y] + torch.randn(300, 8) if features else None
        self.data = Data(x, edge_index, y=y, train_mask=train, test_mask=~train, num_nodes=300)


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example(script, monkeypatch):
    monkeypatch.setattr("torch_geometric.datasets.Planetoid", Communities)
    monkeypatch.setattr(sys, "argv", [str(script)])
    names = runpy.run_path(str(script), run_name="__main__")
    assert names["accuracy"] > max(0.75, names.get("before", 0) + 0.1)


@pytest.mark.parametrize("features", [True, False])
@pytest.mark.parametrize("name", ["cora_propagation", "gcn"])
def test_graph_examples_with_one_label_a_class(name, features, monkeypatch):
    dataset = partial(Communities, labels=1, features=features)
    monkeypatch.setattr("torch_geometric.datasets.Planetoid", dataset)
    monkeypatch.setattr(sys, "argv", [name])
    assert runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["accuracy"] > 0.7


@pytest.mark.parametrize("alike", [True, False])
@pytest.mark.parametrize("name", ["cora_propagation", "gcn"])
def test_graph_examples_notice_edges_between_unlike_nodes(name, alike, monkeypatch, capsys):
    monkeypatch.setattr("torch_geometric.datasets.Planetoid", partial(Communities, alike=alike))
    monkeypatch.setattr(sys, "argv", [name])
    assert runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["accuracy"] > 0.7
    assert ("unlike" in capsys.readouterr().out) != alike


def run_snippets(page, count):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    assert len(blocks) == count
    exec("\n".join(blocks), names := {})
    return names


def test_the_worked_examples_in_the_docs_run():
    assert run_snippets("docs/examples.md", 4)["solution"].iterations == 0


@needs("sentence_transformers")
def test_the_text_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_snippets("docs/text.md", 2)
    assert names["labelled"].label.tolist() == ["billing"]
    assert names["first"].label.tolist() == ["billing", "billing", "login", "login"]


@needs("onnxscript")
def test_the_python_page_runs_and_its_exports_take_any_batch(tmp_path, monkeypatch):
    from onnx.reference import ReferenceEvaluator

    monkeypatch.chdir(tmp_path)
    names = run_snippets("docs/python.md", 3)
    x = torch.tensor(names["x"][:5]).float()
    expected, onnx = names["model"](x), ReferenceEvaluator("model.onnx")
    torch.testing.assert_close(torch.export.load("model.pt2").module()(x), expected)
    found = onnx.run(None, {onnx.input_names[0]: x.numpy()})[0]
    torch.testing.assert_close(torch.tensor(found), expected, atol=1e-4, rtol=1e-4)


def test_the_embeddings_file_for_the_benchmarks(photos, tmp_path, monkeypatch):
    for number, (name, label) in enumerate(photos.truth.items()):
        (folder := tmp_path / "set" / ("train", "test")[number >= 30] / label).mkdir(
            0o777, True, True
        )
        (photos.folder / name).rename(folder / name)
    arguments = [f"{tmp_path}/set", f"{tmp_path}/x.npz", "--backbone=pixels", "--size=2"]
    monkeypatch.setattr(sys, "argv", ["embed", *arguments])
    runpy.run_module("benchmarks.embed", run_name="__main__")
    views, y, x_test, y_test = load(tmp_path / "x.npz")
    assert (views.shape, x_test.shape) == ((3, 30, 12), (15, 12))
    assert (y.bincount().tolist(), y_test.bincount().tolist()) == ([10] * 3, [5] * 3)
