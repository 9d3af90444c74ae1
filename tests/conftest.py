from importlib.util import find_spec

import pytest
import torch
from torch_geometric import EdgeIndex


def needs(package):
    return pytest.mark.skipif(find_spec(package) is None, reason=f"{package} is not installed")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    with torch.device(request.param):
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
