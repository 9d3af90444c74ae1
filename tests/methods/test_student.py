import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pyg_augprop.methods.metric import Metric
from pyg_augprop.methods.student import Student
from pyg_augprop.methods.tuning import Lesson


class HostReads(TorchDispatchMode):
    """Lists the operations whose result the host must wait for, on a GPU."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags):
            self.seen.append(op)
        return op(*args, **kwargs or {})


def test_the_head_learns_without_waiting_for_the_device(device):
    views = torch.randn(2, 1500, 4)
    side = (views[0, :, 0] > 0).long()
    views[..., 0] = 4.0 * side - 2
    metric = Metric(torch.zeros(4), torch.eye(4), torch.ones(4), torch.ones(4))
    student, target = Student(views, torch.arange(1500), metric, 0), torch.eye(2)[side].unsqueeze(1)
    with HostReads() as reads:
        affine = student.learn_linear(torch.zeros(5, 1, 2), target, Lesson(0.02, 1, 10, 10), 1e-4)
        assert reads.seen == []
        assert (views[1] @ affine[:-1, 0] + affine[-1]).argmax(dim=1).equal(side)
    assert reads.seen  # The comparison above is such an operation.
