"""Transductive accuracy on all of scikit-learn's digits, with 2 labels a class."""

import graphlearning
import numpy as np
import torch
from sklearn.datasets import load_digits

from benchmarks.common import draw
from pyg_augprop import AugPropClassifier
from pyg_augprop.evaluation.tables import markdown, mean_and_spread, paired_difference


def main() -> None:
    x, y = load_digits(return_X_y=True)
    neighbours = graphlearning.weightmatrix.knnsearch(x, 11, method="kdtree")
    weights = graphlearning.weightmatrix.knn(x, 10, knn_data=neighbours)

    def peer(name: str):
        model = getattr(graphlearning.ssl, name)(weights)
        return lambda given: model.fit_predict(np.flatnonzero(given >= 0), given[given >= 0])

    methods = {
        "augprop": lambda given: AugPropClassifier().fit(x, given).transduction_,
        "probe": lambda given: AugPropClassifier("probe").fit(x, given).transduction_,
        "GraphLearning Laplace": peer("laplace"),
        "GraphLearning Poisson": peer("poisson"),
    }
    draws = [draw(torch.from_numpy(y), 20, seed, equal=True).numpy() for seed in range(30)]
    scores = {
        name: [np.mean((run(given) == y)[given < 0]) for given in draws]
        for name, run in methods.items()
    }
    rows = [
        [
            name,
            mean_and_spread(own),
            paired_difference(scores["augprop"], own) * (name != "augprop"),
        ]
        for name, own in scores.items()
    ]
    print(markdown(rows, ["method", "accuracy", "augprop's lead"]))


if __name__ == "__main__":
    main()
