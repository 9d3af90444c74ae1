"""``fit`` on graphs."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import to_torch_csr_tensor

from pyg_augprop import fit, load_model
from tests.communities import accuracy, as_words, communities
from tests.test_examples import run_snippets


def without_edges(data):
    return fit(Data(data.x, y=data.y, train_mask=data.train_mask))


def trust(result):
    return result.metrics["augprop"]["chosen"]["trust"]


def test_edges_lift_weak_features():
    data = communities()
    result = fit(data)
    right = accuracy(result.predictions, data)
    assert right > 0.93 > 0.65 > accuracy(without_edges(data).predictions, data)
    assert sum(trust(result).values()) == pytest.approx(1)
    assert f"smoothed features {trust(result)['smoothed features']:.0%}" in result.summary()


@pytest.mark.parametrize("shift", [None, 1])
def test_edges_between_unlike_nodes_do_no_harm(shift):
    """They are random, or join each class to the next."""
    leads = []
    for seed in range(3):
        data = communities(signal=2.5, alike=1 if shift else 0, seed=seed)
        data.edge_index[1] = (data.edge_index[1] + (shift or 0)) % 450
        result = fit(data)
        alone = accuracy(without_edges(data).predictions, data)
        leads.append(accuracy(result.predictions, data) - alone)
        assert trust(result)["edges"] < 0.1
    assert np.mean(leads) > -0.01


def test_features_of_noise_leave_it_to_the_edges():
    data = communities(signal=0)
    result = fit(data)
    assert accuracy(result.predictions, data) > 0.9
    assert trust(result)["edges"] > 0.4


@pytest.mark.parametrize("x", [None, torch.ones(450, 1), torch.eye(450), torch.empty(450, 0)])
def test_a_graph_without_features(x):
    data = communities()
    data.x = x
    result = fit(data)
    assert accuracy(result.predictions, data) > 0.93
    assert "no features" in result.summary()
    with pytest.raises(ValueError, match="knows only that graph"):
        result.predict(communities(seed=1))


def test_nodes_that_no_label_reaches_are_not_confident():
    data = communities(labels=20)
    triangle = torch.tensor([[450, 451, 452], [451, 452, 450]])
    graph = Data(edge_index=torch.cat([data.edge_index, triangle], dim=1), num_nodes=456)
    status = fit(graph, {row: row % 3 for row in range(60)}).predictions.status
    assert (status[60:450] == "confident").mean() > 0.8
    assert "confident" not in set(status[450:])


def test_isolated_nodes_go_by_their_features():
    data = communities(signal=3)
    data.edge_index = data.edge_index[:, data.edge_index.amax(dim=0) < 360]
    assert (fit(data).predictions.label[360:] == data.y[360:].numpy()).mean() > 0.88


def test_weights_tell_good_edges_from_bad():
    data = communities(alike=0.1, degree=12)
    plain = accuracy(fit(data).predictions, data)
    source, target = data.y[data.edge_index]
    data.edge_weight = 1e-9 * torch.where(source == target, 1, 0.02)  # Only ratios count.
    assert accuracy(fit(data).predictions, data) > 0.95 > 0.8 > plain


def test_every_form_of_the_edges_gives_the_same_labels():
    data = communities(size=150)
    data.edge_index = data.edge_index.unique(dim=1)
    expected, edges = fit(data).predictions, data.edge_index
    loops = torch.arange(150).repeat(2, 1)
    for form in (
        {"edge_index": edges.flip(0).numpy()},
        {"edge_index": torch.cat([edges, edges.flip(0), loops], dim=1).int()},
        {"adj_t": to_torch_csr_tensor(edges, size=150)},
    ):
        found = fit(Data(data.x, y=data.y, train_mask=data.train_mask, **form)).predictions
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def test_wide_features_may_be_sparse_or_dense():
    data = as_words(communities())
    dense = fit(data).predictions
    assert accuracy(dense, data) > 0.95 > accuracy(without_edges(data).predictions, data)
    data.x = data.x.to_sparse_csr()
    pd.testing.assert_frame_equal(fit(data).predictions, dense, atol=1e-4)


def test_a_batch_is_one_graph():
    batch = Batch.from_data_list([communities(size=150, seed=seed) for seed in (0, 1)])
    assert accuracy(fit(batch).predictions, batch) > 0.93


def papers_and_authors(seed=0):
    """Papers are linked only through authors, who mostly write in one field."""
    flat, data = communities(seed=seed), HeteroData()
    data["paper"].update({"x": flat.x, "y": flat.y, "train_mask": flat.train_mask})
    data["author"].num_nodes = 450
    data["author", "writes", "paper"].edge_index = flat.edge_index.flip(0)
    return data


def test_one_node_type_is_labelled_through_the_others(tmp_path):
    data, new = papers_and_authors(), papers_and_authors(seed=1)
    result = fit(data)
    assert accuracy(result.predictions, data["paper"]) > 0.85
    result.save(tmp_path)
    new["author"].y = new["paper"].y
    assert accuracy(load_model(tmp_path).predict(new), new["paper"]) > 0.75
    with pytest.raises(ValueError, match=r"one of \['paper', 'author'\]"):
        fit(new)
    authors = fit(new, {row: row % 3 for row in range(30)}, node_type="author")
    assert accuracy(authors.predictions, new["author"]) > 0.8


def test_only_the_training_labels_are_read():
    data, other = communities(), communities()
    other.y = other.y.where(other.train_mask, torch.randint(5, (450,)))
    other.test_mask = ~other.train_mask
    pd.testing.assert_frame_equal(fit(data).predictions, fit(other).predictions)


def test_the_test_mask_only_scores():
    data = communities(size=150)
    del data.train_mask
    data.val_mask, data.test_mask = torch.arange(150) // 30 == 1, torch.arange(150) >= 60
    result = fit(data)
    assert (result.predictions.status == "given").tolist() == [True] * 30 + [False] * 120
    right = (result.predictions.label == data.y.numpy())[60:].mean()
    assert result.metrics["augprop"]["transductive_accuracy"] == pytest.approx(right)


def test_labels_take_the_place_of_y():
    predictions = fit(communities(size=150), {30: "a", 31: "b", 32: "c"}).predictions
    assert predictions.id[predictions.status == "given"].tolist() == [30, 31, 32]
    assert set(predictions.label) == {"a", "b", "c"}


def test_the_interval_holds_the_accuracy():
    rows = []
    for seed in range(8):
        data = communities(size=300, alike=0.5, labels=15, seed=seed)
        result = fit(data)
        right = (result.predictions.label == data.y.numpy())[45:].mean()
        rows.append([right, *result.estimate.method])
    right, value, low, high = np.transpose(rows)
    assert ((low <= right) & (right <= high)).sum() >= 7
    assert value.mean() == pytest.approx(right.mean(), abs=0.05)


def test_rounds_from_no_labels():
    data = communities(labels=0)
    result = fit(data)
    assert set(result.predictions.status) == {"unknown"}
    for _ in range(2):
        asked = result.review(18)
        result = pickle.loads(
            pickle.dumps(result.update(asked.assign(label=data.y.numpy()[asked.id])))
        )
    assert accuracy(result.predictions, data) > 0.95
    assert result.estimate.audited


def test_a_label_that_its_neighbours_contradict_is_disputed():
    data = communities(labels=15)
    data.y[4] = 0
    asked = fit(data).review(0)
    assert asked[["id", "reason", "suggested"]].iloc[0].tolist() == [4, "disputed", 1]


@pytest.mark.parametrize("features", [lambda data: data, as_words])
def test_a_new_graph_is_predicted_with_its_edges(tmp_path, features):
    result, new = fit(features(communities(labels=20))), features(communities(size=300, seed=1))
    result.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 5
    found, alone = load_model(tmp_path).predict(new), result.predict(new.x)
    pd.testing.assert_frame_equal(found, result.predict(new))
    assert accuracy(found, new) > max(0.9, accuracy(alone, new) + 0.05)
    assert (found.label == new.y.numpy())[found.status == "confident"].mean() > 0.9
    assert "confident" not in set(alone.status)
    with pytest.raises(ValueError, match=r"takes features|trained on a sparse"):
        result.predict(Data(edge_index=new.edge_index))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": torch.tensor([[0], [30]])}, "names node 30, but there are 30"),
        ({"edge_index": torch.zeros(9, 2).long()}, r"shape \[2, num_edges\]"),
        ({"edge_weight": -torch.ones(120)}, "non-negative"),
        ({"edge_weight": torch.ones(7)}, "one value for each edge"),
        ({"x": torch.full((30, 2), torch.nan)}, "NaN"),
        ({"x": ["word"] * 30, "num_nodes": 30}, "x must be numbers"),
        ({"num_nodes": 31}, "x has 30 rows, but there are 31 nodes"),
        ({"x": None, "edge_index": None}, "neither features"),
        ({"y": F.one_hot(torch.arange(30) % 3)}, r"y must have shape \[30\]"),
        ({"y": torch.linspace(0, 1, 30)}, "fractions"),
        ({"train_mask": torch.arange(5)}, "index_to_mask"),
    ],
)
def test_a_bad_graph_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        fit(Data(**communities(size=30).to_dict() | change))


def test_other_mistakes_are_named():
    with pytest.raises(ValueError, match="Pass one graph"):
        fit([communities(size=30)])
    with pytest.raises(ValueError, match="node_type is for a HeteroData"):
        fit(communities(size=30), node_type="paper")
    data = papers_and_authors()
    data["writes"].edge_index[1, 0] = 450
    with pytest.raises(ValueError, match="node 450 of 'paper'"):
        fit(data)


def test_the_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("torch_geometric.datasets.Planetoid", lambda *_: [communities()])
    names = run_snippets("docs/graphs.md", 1)
    assert accuracy(names["labelled"], names["data"]) > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(
    "form", [lambda data: data, as_words, lambda data: data.update({"x": None})]
)
def test_a_graph_on_cuda(form):
    data = form(communities())
    result = fit(data.clone().cuda(), device="cuda")
    assert accuracy(result.predictions, data) > 0.93
    assert len(result.review(9)) >= 9
    if data.x is not None:
        assert accuracy(result.model.cuda().predict(data), data) > 0.85
