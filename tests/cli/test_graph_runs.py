"""The commands on graphs."""

import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.io import read_planetoid_data

from pyg_augprop import fit
from pyg_augprop.data.planetoid import read_planetoid
from tests.communities import accuracy, as_words, communities


def write(path, data, **more):
    np.savez(path, **{key: value.numpy() for key, value in data}, **more)
    return path


def test_an_embeddings_file_with_edges(train, command, tmp_path):
    data, new = as_words(communities()), as_words(communities(size=300, seed=1))
    settings = ["data=embeddings", f"data.root={write(tmp_path / 'graph.npz', data)}"]
    run = train(*settings, "report=true", "review=30")
    found = pd.read_csv(run.folder / "predictions.csv")
    assert found.label.tolist() == fit(data).predictions.label.tolist()
    assert "The labels rest on" in (run.folder / "report.html").read_text()

    asked = pd.read_csv(run.folder / "review.csv")
    asked.assign(label=data.y.numpy()[asked.id]).to_csv(run.folder / "review.csv", index=False)
    again = train(f"previous={run.folder}")
    assert len(again.given) == 45

    files = [f"input={write(tmp_path / 'new.npz', new)}", f"output={tmp_path}/new.csv"]
    command("predict", f"model={again.folder}", *files)
    assert accuracy(pd.read_csv(tmp_path / "new.csv"), new) > 0.9


def test_a_file_of_edges_alone(train, tmp_path):
    data, ids = communities(), [f"n{row}" for row in range(450)]
    del data.x, data.train_mask
    path = write(tmp_path / "graph.npz", data, ids=ids, edge_weight=np.ones(1800))
    run = train("data=embeddings", f"data.root={path}", "labels=15")
    assert [row["id"] for row in run.rows("predictions.csv")] == ids
    assert run.metrics["augprop"]["transductive_accuracy"] > 0.93


@pytest.fixture
def raw(tmp_path):
    """Planetoid's files for 600 nodes. The last 60 are the test set, in a shuffled order."""
    data, folder = as_words(communities(size=600)), tmp_path / "Cora/raw"
    folder.mkdir(parents=True)
    x, y = sparse.csr_matrix(data.x.numpy()), np.eye(3, dtype=np.int32)[data.y]
    test, graph = np.random.default_rng(0).permutation(np.arange(540, 600)), defaultdict(list)
    for source, target in data.edge_index.T.tolist():
        graph[source].append(target)
    parts = {"x": x[:15], "y": y[:15], "allx": x[:540], "ally": y[:540], "graph": graph}
    for name, part in (parts | {"tx": x[test], "ty": y[test]}).items():
        (folder / f"ind.cora.{name}").write_bytes(pickle.dumps(part, protocol=4))
    np.savetxt(folder / "ind.cora.test.index", test, fmt="%d")
    return folder


def test_planetoid_is_read_as_pyg_reads_it(train, raw, tmp_path):
    ours = read_planetoid(tmp_path, "Cora")
    for key, value in read_planetoid_data(str(raw), "Cora"):
        assert torch.equal(ours[key], value), key
    run = train("data=planetoid", f"data.root={tmp_path}")
    assert len(run.given) == 15
    assert run.metrics["augprop"]["transductive_accuracy"] > 0.9


def test_planetoid_runs_nothing_that_a_file_names(raw, tmp_path):
    class Call:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (raw / "ind.cora.allx").write_bytes(pickle.dumps(Call()))
    with pytest.raises(ValueError, match="does not hold Planetoid's files"):
        read_planetoid(tmp_path, "Cora")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(FileNotFoundError, match="Copy the files from"):
        read_planetoid(tmp_path, "CiteSeer")
