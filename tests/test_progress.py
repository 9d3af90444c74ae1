import threading

import numpy as np
import pytest
import torch
from tqdm import tqdm

from pyg_augprop import Method, fit, progress

X, Y = np.r_[0:20, 100:120].reshape(-1, 1), {0: "low", 39: "high"}


@pytest.fixture
def wait_for_a_line(monkeypatch):
    """Makes every fit a long one. Returns a function that waits until some text has shown."""
    monkeypatch.setattr(progress, "DELAY", 1e-3)
    monkeypatch.setattr(progress, "_TICK", 0.01)
    display, shown, lines = tqdm.display, threading.Condition(), []

    def watched(line, *args, **kwargs):
        display(line, *args, **kwargs)
        with shown:
            lines.append(str(line))
            shown.notify_all()

    def wait(text):
        with shown:
            assert shown.wait_for(lambda: any(text in line for line in lines), timeout=30)

    monkeypatch.setattr(tqdm, "display", watched)
    return wait


def test_a_fit_within_the_delay_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 1e6)
    monkeypatch.setattr(progress, "_TICK", 0.001)
    fit(X, Y)
    assert capsys.readouterr() == ("", "")


def test_a_long_fit_shows_its_time_though_the_method_says_nothing(wait_for_a_line, capsys):
    class Slow(Method):
        def fit(self, pool, y):
            wait_for_a_line("Fitting [00:0")
            return torch.full((len(y), 2), 0.5), None

    fit(X, Y, method=Slow())
    out, err = capsys.readouterr()
    assert not out and "Fitting [00:0" in err and "\n" not in err


def test_the_line_names_the_innermost_stage_and_its_share(wait_for_a_line):
    with progress.shown("Work"), progress.stage("outer"):
        progress.reached(0.5)
        with progress.stage("inner"):
            wait_for_a_line(", inner]")
        wait_for_a_line(", outer, 50%]")


def test_an_error_ends_the_thread():
    with progress.shown("Work"):  # tqdm starts a thread of its own, once.
        pass
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), progress.shown("Work"), progress.stage("any"):
        raise KeyboardInterrupt
    assert set(threading.enumerate()) <= threads
