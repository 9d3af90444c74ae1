import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import OptTensor
from torch_geometric.utils import scatter

from pyg_augprop.checks import check_positive
from pyg_augprop.functional.checks import check_class_columns, check_finite, check_probabilities
from pyg_augprop.functional.labels import (
    are_class_shares,
    as_columns,
    holds_values,
    is_binary,
    normalize_class_mass,
    value_matrix,
)
from pyg_augprop.functional.solver import SolveStats
from pyg_augprop.nn.propagation import Problem, Propagation


class HarmonicPropagation(Propagation):
    r"""The harmonic solution of `"Semi-Supervised Learning Using Gaussian Fields and Harmonic
    Functions" <https://mlg.eng.cam.ac.uk/zoubin/papers/zgl.pdf>`_. Labelled nodes :math:`B`
    keep their values, and the others solve

    .. math::
        L_{UU} F_U = W_{UB} Y_B.

    With a ``prediction`` :math:`P`, they solve
    :math:`(L + \mu D)_{UU} F_U = W_{UB} Y_B + \mu (DP)_U`.

    Besides classes, ``y`` may hold real values, of shape ``[N]`` or ``[N, D]``, or multi-label
    rows of 0 and 1. A ``mask`` of its shape marks the known entries; without a mask, NaN marks
    the others. ``class_mass`` is for classes only.

    Args:
        unanchored: ``"raise"`` or ``"abstain"``.
        class_mass: Rescales the unlabelled nodes' columns to the class prior, and their rows to 1.
            Each graph of a ``Batch`` is rescaled alone.
        class_prior: The prior, which implies ``class_mass``. By default, the labels' proportions.
            One that is given covers all nodes together, unless the call has a ``batch``.
        trust: :math:`\mu`, the weight of a node's ``prediction`` against all its neighbours.
        **kwargs: The solver settings of :class:`Propagation`.

    Returns:
        Calling it returns ``[N, C]`` probabilities, or values in the shape of ``y``. See
        :meth:`solve` for the arguments.

    Example:
        >>> import torch
        >>> from pyg_augprop import HarmonicPropagation
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> HarmonicPropagation()(torch.tensor([0, -1, 1]), edge_index)[1]
        tensor([0.5000, 0.5000])
        >>> HarmonicPropagation()(torch.tensor([10.0, torch.nan, 20.0]), edge_index)
        tensor([10., 15., 20.])
    """

    def __init__(
        self,
        unanchored: str = "raise",
        *,
        class_mass: bool = False,
        class_prior: Sequence[float] | Tensor | None = None,
        trust: float = 0.25,
        **kwargs: Any,
    ) -> None:
        super().__init__(unanchored, **kwargs)
        check_positive(trust=trust)
        self.trust = trust
        self.class_mass = class_mass or class_prior is not None
        self.class_prior = None if class_prior is None else [float(p) for p in class_prior]
        if self.class_prior is not None:
            check_positive(**{f"class_prior[{c}]": p for c, p in enumerate(self.class_prior)})

    def _read(
        self, y: Tensor, mask: OptTensor, prediction: OptTensor
    ) -> tuple[Tensor, Tensor, OptTensor]:
        if not holds_values(y):
            return super()._read(y, mask, prediction)
        values, mask = value_matrix(y, mask, torch.float64)
        if self.num_classes is not None and y.shape[1:] != (self.num_classes,):
            raise ValueError(
                f"num_classes is {self.num_classes}, but y holds values of shape {list(y.shape)}"
            )
        if self.class_mass and not (y.dim() > mask.dim() and are_class_shares(values)):
            raise ValueError(
                "class_mass and class_prior need class ids, or whole rows of non-negative class "
                "shares that sum to at most 1. Leave them out for real values and multi-label rows."
            )
        if prediction is None:
            return values, mask, None

        if prediction.shape != y.shape:
            raise ValueError(
                f"prediction must have shape {list(y.shape)} (got {list(prediction.shape)})"
            )
        prediction = torch.where(as_columns(mask), 0, as_columns(prediction).double())
        classes = is_binary(values) or (values.size(1) > 1 and are_class_shares(values))
        (check_probabilities if classes else check_finite)(prediction, "prediction")
        return values, mask, prediction

    def _propagate_labels(self, problem: Problem) -> tuple[Tensor, SolveStats]:
        free = problem.anchored & ~problem.mask
        known, offset = as_columns(problem.mask), _offset(problem)
        shift = source = None
        if problem.prediction is not None:
            shift = self.trust * problem.graph.degree
            source = shift * (problem.prediction if offset is None else problem.prediction - offset)
        boundary = problem.labels if offset is None else (problem.labels - offset) * known
        value, stats = self._system(problem, free, shift).solve(boundary, source)
        if offset is not None:
            value = torch.where(as_columns(free), value + offset, problem.labels)
        if (problem.labels >= 0).all() and (
            problem.prediction is None or (problem.prediction >= 0).all()
        ):
            # The exact solution is non-negative, so this removes error and no gradient.
            value = value - value.detach().clamp(max=0)
        if self.class_mass:
            rescaled = self._normalize(value * free.unsqueeze(1), problem)
            value = torch.where(free.unsqueeze(1), rescaled, value)
        return value, stats

    def _normalize(self, value: Tensor, problem: Problem) -> Tensor:
        """Gives each graph's classes their prior's mass."""
        if (problem.labels[problem.mask] != 1).any():  # Else one column is one class.
            check_class_columns(value, "With class_mass, y")
        batch = problem.graph.part if problem.batch is None else problem.batch
        if self.class_prior is None:
            prior = scatter(problem.labels, batch)
            # A graph with a prediction and no label has no prior: it keeps its own masses.
            prior = torch.where(prior.any(dim=1, keepdim=True), prior, scatter(value, batch))
            return normalize_class_mass(value, prior, batch=batch)

        if len(self.class_prior) != value.size(1):
            raise ValueError(
                f"class_prior has {len(self.class_prior)} entries for {value.size(1)} classes"
            )
        # A part may be one class's cluster, which a prior for all classes would ruin.
        if problem.batch is None and len(batch[value.any(dim=1)].unique_consecutive()) > 1:
            warnings.warn(
                "class_prior is applied to all nodes together, but they may be several graphs. "
                "Pass batch=data.batch to keep graphs apart, or a batch of zeros for one graph.",
                stacklevel=1,
            )
        return normalize_class_mass(value, value.new_tensor(self.class_prior), batch=problem.batch)

    def _settings(self) -> dict[str, Any]:
        names = ("class_mass", "class_prior", "trust")
        return super()._settings() | {name: getattr(self, name) for name in names}


def _offset(problem: Problem) -> OptTensor:
    """Returns each column's known value nearest to zero, unless they span zero in all columns.

    The solver's error grows with the values' size, which would swamp 290 ± 0.001.
    """
    values, mask = problem.labels.detach(), problem.mask
    if not mask.any():
        return None
    if mask.dim() == 1:
        lowest, highest = values[mask].aminmax(dim=0)
    else:
        lowest = values.masked_fill(~mask, torch.inf).amin(dim=0).nan_to_num(posinf=0)
        highest = values.masked_fill(~mask, -torch.inf).amax(dim=0).nan_to_num(neginf=0)
    offset = lowest.clamp(min=0) + highest.clamp(max=0)
    return offset if offset.any() else None
