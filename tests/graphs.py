"""Small graphs, and dense oracles for them."""

import torch


def undirected(*pairs):
    edges = torch.tensor(pairs).T
    return torch.cat([edges, edges.flip(0)], dim=1)


def path(size):
    edges = torch.stack([torch.arange(size - 1), torch.arange(1, size)])
    return torch.cat([edges, edges.flip(0)], dim=1)


def random_graph(size, density=0.3, dtype=torch.float64):
    """A connected graph with each edge both ways, in no order, and two weights for each."""
    present = torch.rand(size, size) < density / 2
    present[torch.arange(size - 1), torch.arange(1, size)] = True
    edge_index = (present | present.T).nonzero().T
    edge_index = edge_index[:, torch.randperm(edge_index.size(1))]
    return edge_index, torch.rand(edge_index.size(1), dtype=dtype) + 0.1


def dense_weights(edge_index, weight, size):
    matrix = weight.new_zeros(size, size).index_put(tuple(edge_index), weight, accumulate=True)
    return (matrix + matrix.T).fill_diagonal_(0).double() / 2


def dense_laplacian(edge_index, weight, size):
    matrix = dense_weights(edge_index, weight, size)
    return matrix.sum(dim=1).diag() - matrix


def dense_harmonic(labels, edge_index, mask, weight):
    laplacian, out = dense_laplacian(edge_index, weight, len(labels)), labels.double().clone()
    rows = laplacian[~mask]
    out[~mask] = torch.linalg.solve(rows[:, ~mask], -rows[:, mask] @ out[mask])
    return out
