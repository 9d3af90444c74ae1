import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.utils.estimator_checks import check_estimator

from pyg_augprop import AugPropClassifier


def test_scikit_learn_conventions():
    expected = {"check_classifiers_classes": "-1 marks an unlabelled row"}
    results = check_estimator(AugPropClassifier(), expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("missing", [None, np.nan, -1])
@pytest.mark.parametrize("container", [list, pd.Series])
def test_names_come_back(missing, container):
    model = AugPropClassifier().fit([[0.0], [0.1], [5]], container(["ant", missing, "bee"]))
    assert model.classes_.tolist() == ["ant", "bee"]
    assert model.transduction_.tolist() == ["ant", "ant", "bee"]


def test_arrays_tensors_and_frames_agree():
    y = np.arange(60) % 2 * 7
    x = torch.randn(60, 4) + torch.tensor(y)[:, None]
    given, views = np.where(np.arange(60) < 6, y, -1), x + torch.randn(2, 60, 4) / 10
    frame = pd.DataFrame(x.numpy(), columns=list("abcd"))
    expected = AugPropClassifier().fit(x.numpy(), given, views.numpy())
    assert expected.transduction_.tolist() == y.tolist()
    for features in (frame, x.clone().requires_grad_()):
        with torch.inference_mode():
            model = AugPropClassifier().fit(features, torch.tensor(given), views)
        np.testing.assert_allclose(model.predict_proba(features), expected.predict_proba(x))


def test_bad_input():
    with pytest.raises(ValueError, match="no label"):
        AugPropClassifier().fit(np.eye(3), [-1] * 3)
    with pytest.raises(ValueError, match="views must have shape"):
        AugPropClassifier().fit(np.eye(3), [0, 1, -1], np.ones((2, 3, 4)))


def test_importing_the_package_is_light():
    heavy = {"timm", "torchvision", "hydra", "matplotlib"}
    code = f"import sys; from pyg_augprop import *; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
