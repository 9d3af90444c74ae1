"""Random graphs whose classes show in the edges, in the features, or in both."""

import torch
from torch_geometric.data import Data


def communities(size=450, signal=1.0, alike=0.9, degree=4, labels=5, seed=0):
    """Node ``i`` has class ``i % 3``. An edge stays in its class with the chance ``alike``.

    ``signal`` sets the classes' means apart, in units of the noise. The first nodes are labelled.
    """
    generator, y = torch.Generator().manual_seed(seed), torch.arange(size) % 3
    source = torch.arange(size).repeat(degree)
    target = torch.randint(size, source.shape, generator=generator)
    stays = torch.rand(len(source), generator=generator) < alike
    target = torch.where(stays, target - target % 3 + y[source], target)
    x = torch.randn(size, 12, generator=generator) + signal * torch.eye(12)[y]
    edge_index = torch.stack([source, target])
    return Data(x, edge_index, y=y, train_mask=torch.arange(size) < 3 * labels)


def accuracy(predictions, data):
    return float((predictions.label.to_numpy() == data.y.numpy()).mean())
