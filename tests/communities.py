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


def as_words(data):
    """Gives each node eight of 600 words. A third are from the 30 of its class."""
    generator, shape = torch.Generator().manual_seed(len(data.y)), (len(data.y), 8)
    word = torch.randint(600, shape, generator=generator)
    is_topical = torch.rand(shape, generator=generator) < 1 / 3
    word = torch.where(is_topical, word % 30 + 30 * data.y.unsqueeze(1), word)
    data.x = torch.zeros(len(data.y), 600).scatter(1, word, 1)
    return data


def accuracy(predictions, data):
    return float((predictions.label.to_numpy() == data.y.numpy()).mean())
