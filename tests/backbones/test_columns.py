import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

from pyg_augprop import AugPropClassifier, fit, load_model
from pyg_augprop.backbones.columns import ColumnsBackbone
from pyg_augprop.backbones.sparse import SparseBackbone
from pyg_augprop.data.arrays import from_array
from pyg_augprop.data.examples import Examples


def test_known_values():
    pool = pd.DataFrame({"n": [1, 3, None, 1, 3], "c": ["Red", " red", None, "", "rare"]})
    backbone = ColumnsBackbone.for_pool(Examples([], [], table=pool), None)
    new = pd.DataFrame({"n": ["4,5", "n/a", "2"], "c": ["RED", "new", None]})
    # The number, whether it is missing; whether the category is missing, and whether it is red.
    assert backbone(new).tolist() == [[2.5, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]]
    assert backbone.width == 4
    with pytest.raises(ValueError, match="'n' holds numbers, but also 'tall'"):
        backbone(new.assign(n="tall"))


def test_a_mixed_table_is_fitted_saved_and_applied(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(200) % 4
    size = np.where(rng.random(200) < 0.05, np.nan, 1000 * (y % 2) + rng.normal(0, 50, 200))
    table = pd.DataFrame({"size": size, "colour": np.array(["red", "blue"])[y // 2]})
    result = fit(table.assign(label=np.where(np.arange(200) < 24, y, np.nan)))
    assert (result.predictions.label == y)[~np.isnan(size)].all()
    result.save(tmp_path / "run")
    table[["colour", "size"]].assign(extra="x").to_csv(
        tmp_path / "new.csv", sep=";", decimal=",", index=False
    )
    model = load_model(tmp_path / "run")
    pd.testing.assert_frame_equal(model.predict(tmp_path / "new.csv"), result.predict(table))
    with pytest.raises(ValueError, match="trained on a table"):
        model.predict(np.zeros((1, 4)))


def test_a_cell_that_is_first_missing_in_new_data_is_the_mean():
    result = fit(pd.DataFrame({"a": [0, 1, 8, 9], "b": [2, 4, 2, 4]}), ["x", None, None, "y"])
    assert result.model.backbone is None
    expected = result.predict(pd.DataFrame({"a": [8], "b": [3]}))
    assert result.predict(pd.DataFrame({"a": [8], "b": [None]})).equals(expected)


def bags(rows=90, width=2**24):
    """Rows of three classes, which draw their columns from their own twenty."""
    rng, y = np.random.default_rng(0), np.arange(rows) % 3
    columns = (20 * y[:, None] + rng.integers(0, 20, (rows, 12))) * (width // 60)
    entries = np.ones(columns.size), (np.arange(rows).repeat(12), columns.ravel())
    return scipy.sparse.csr_matrix(entries, (rows, width)), y, np.where(np.arange(rows) < 9, y, -1)


def test_the_projection_keeps_the_products_of_a_low_rank_matrix():
    x = bags()[0]
    found = SparseBackbone.for_pool(from_array(x), None)(x)
    np.testing.assert_allclose(found @ found.T, (x @ x.T).toarray(), atol=1e-3)


def test_a_wide_matrix_stays_sparse(tmp_path, train, command):
    x, y, given = bags()  # Dense, it would take 6 GB.
    result = fit(x, given)
    assert result.predictions.label.tolist() == y.tolist()
    assert AugPropClassifier().fit(x, given).predict(x).tolist() == y.tolist()
    coo = x.tocoo()
    tensor = torch.sparse_coo_tensor(np.stack([coo.row, coo.col]), coo.data, coo.shape)
    assert result.predict(tensor).equals(result.predict(x))
    with pytest.raises(ValueError, match="16,777,216 columns, but the input has 600"):
        result.predict(x[:, :600])

    scipy.sparse.save_npz(tmp_path / "x.npz", x)
    pd.DataFrame({"id": range(9), "label": y[:9]}).to_csv(tmp_path / "y.csv", index=False)
    run = train(
        "data=embeddings", f"data.root={tmp_path}/x.npz", f"data.labels_file={tmp_path}/y.csv"
    )
    command("predict", f"model={run.folder}", f"input={tmp_path}/x.npz", f"output={run.folder}/new")
    assert [int(row["label"]) for row in run.rows("new")] == y.tolist()
    assert (run.folder / "model.safetensors").stat().st_size < 10**6


def test_sparse_and_dense_rows_agree():
    for width in (120, 600):
        x, _, given = bags(width=width)
        result = fit(x, given)
        assert (result.model.backbone is None) == (width == 120)
        pd.testing.assert_frame_equal(result.predict(x), result.predict(x.toarray()))
    x.data[-1] = np.nan
    with pytest.raises(ValueError, match="NaN or infinite value in row 89"):
        fit(x, given)
