"""Small graphs, and dense oracles for them that every transform can differentiate."""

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
    source, target = torch.eye(size, dtype=torch.float64)[edge_index]
    matrix = (source.T * weight) @ target
    return (matrix + matrix.T) * (1 - torch.eye(size)) / 2


def dense_laplacian(edge_index, weight, size):
    matrix = dense_weights(edge_index, weight, size)
    return matrix.sum(dim=1).diag() - matrix


def dense_harmonic(labels, edge_index, mask, weight):
    laplacian, fixed = dense_laplacian(edge_index, weight, len(labels)), mask[:, None]
    system = torch.where(fixed, torch.eye(len(labels)), laplacian)
    return system.inverse() @ (labels.double() * fixed)


def dense_by_entry(values, edge_index, mask, weight):
    columns = zip(values.split(1, dim=1), mask.T, strict=True)
    return torch.cat([dense_harmonic(y, edge_index, known, weight) for y, known in columns], dim=1)


def dense_spreading(labels, edge_index, mask, weight, alpha=0.9):
    matrix = dense_weights(edge_index, weight, len(labels))
    scale = matrix.sum(dim=1).rsqrt()
    system = torch.eye(len(labels)) - alpha * scale[:, None] * matrix * scale
    return (1 - alpha) * system.inverse() @ (labels * mask[:, None])


def dense_poisson(labels, edge_index, mask, weight):
    laplacian = dense_laplacian(edge_index, weight, len(labels))
    # Adding the degrees to each row makes the system regular, and centres its solution.
    source = (labels - labels[mask].mean(dim=0)) * mask[:, None]
    return (laplacian + laplacian.diagonal()).inverse() @ source


def dense_class_mass(labels, edge_index, mask, weight):
    value = dense_harmonic(labels, edge_index, mask, weight)
    scaled = value * labels[mask].sum(dim=0) / value[~mask].sum(dim=0)
    return torch.where(mask[:, None], value, scaled / scaled.sum(dim=1, keepdim=True))
