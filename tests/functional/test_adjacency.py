import pytest
import torch
from torch_geometric.utils import sort_edge_index

from pyg_augprop.functional.adjacency import symmetrize
from tests.graphs import dense_weights, random_graph

SIZE = 12


@pytest.mark.parametrize("sort_by_row", [None, True, False])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda edges: edges, id="undirected"),
        pytest.param(lambda edges: edges.repeat(1, 2), id="all repeated"),
        pytest.param(lambda edges: torch.cat([edges, edges[:, :1]], 1), id="one repeated"),
        pytest.param(lambda edges: torch.cat([edges, edges[[0, 0], :3]], 1), id="loops"),
        pytest.param(lambda edges: edges[:, 1:], id="one missing"),
        # Each node has as many edges in as out, so the two ends sort alike.
        pytest.param(lambda _: torch.stack([torch.arange(5), torch.arange(5).roll(1)]), id="ring"),
    ],
)
def test_symmetrize_matches_the_dense_oracle(device, change, sort_by_row):
    edge_index = change(random_graph(SIZE)[0])
    if sort_by_row is not None:
        edge_index = sort_edge_index(edge_index, sort_by_row=sort_by_row)
    weight = torch.rand(edge_index.size(1), dtype=torch.float64) + 0.1
    expected = dense_weights(edge_index, weight, SIZE)
    listed = torch.zeros(SIZE, SIZE, dtype=torch.bool)
    listed[tuple(edge_index)] = True

    row, col, mean, one_way = symmetrize(edge_index, weight, SIZE)
    assert torch.stack([row, col], dim=1).equal(expected.nonzero())
    torch.testing.assert_close(mean, expected[row, col])
    assert one_way.equal((listed != listed.T)[row, col])
