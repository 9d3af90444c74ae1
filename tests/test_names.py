import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pyg_augprop import fit, load_model
from pyg_augprop.backbones.base import Encoder
from pyg_augprop.data.arrays import from_array
from pyg_augprop.data.class_names import as_words
from pyg_augprop.data.labels import Labels
from pyg_augprop.methods import Pool
from pyg_augprop.result import Result
from tests.conftest import TOPICS

NAMES = ["ant", "bee", "cat", "dog"]
TRUTH = np.array(NAMES * 60)
DESCRIBED = {name: " ".join(words) for name, words in TOPICS.items()}


class Dictionary(Encoder):
    """Knows that each of NAMES lies along an axis, and takes other words for noise."""

    kind = "words"

    def embed_names(self, names):
        x = torch.randn(len(names), 16, generator=torch.Generator().manual_seed(1))
        for row, name in enumerate(names):
            x[row] = torch.eye(16)[NAMES.index(name)] if name in NAMES else x[row]
        return F.normalize(x)


@pytest.fixture
def pool():
    return Pool([3 * torch.eye(16)[:4].repeat(60, 1) + torch.randn(240, 16)])


def fitted(pool, rows, classes=NAMES, backbone=Dictionary, more=None):
    labels = Labels(from_array(pool.raw[0])).with_classes(classes)
    given = {row: TRUTH[row] for row in rows} | (more or {})
    labels = labels.add(given) if given else labels
    return Result(labels, pool, backbone and backbone(), method="augprop", seed=0)


def accuracy(result):
    return (result.predictions.label == TRUTH).mean()


def test_names_alone_predict_and_claim_nothing(pool):
    result = fitted(pool, [])
    assert accuracy(result) > 0.9
    assert set(result.predictions.status) <= {"doubtful", "unknown"}
    assert (result.estimate, result.labels.answers, len(result.trust.evidence)) == (None, {}, 0)
    assert len(asked := result.review(240)) == 240 and "disputed" not in set(asked.reason)
    assert "Names cannot show the accuracy" in result.summary()


def test_names_alone_find_a_class_that_holds_most_rows():
    truth = torch.tensor([0] * 340 + [1, 2, 3] * 20)
    result = fitted(Pool([4 * torch.eye(16)[truth] + torch.randn(400, 16)]), [])
    right = result.predictions.label == np.array(NAMES)[truth]
    assert right[:340].mean() > 0.9 and right[340:].mean() > 0.7


def test_a_declared_class_that_the_pool_lacks_gets_no_rows(pool, caplog):
    class Synonyms(Dictionary):
        def embed_names(self, names):
            wasp = F.normalize(torch.eye(16)[[1]] + 0.3 * torch.eye(16)[[9]])  # Much like a bee.
            return torch.cat([super().embed_names(NAMES), wasp])

    assert (fitted(pool, [], [*NAMES, "wasp"], Synonyms).predictions.label == "wasp").sum() > 5
    result = fitted(pool, range(40), [*NAMES, "wasp"], Synonyms)
    assert result.model.classes == NAMES and accuracy(result) > 0.9
    assert "until they have a label (1): wasp" in caplog.text


def test_names_that_agree_help_at_one_label_a_class():
    pool = Pool([2 * torch.eye(16)[:4].repeat(60, 1) + torch.randn(240, 16)])
    draws = [range(start, start + 4) for start in range(0, 20, 4)]
    gains = [accuracy(fitted(pool, r)) - accuracy(fitted(pool, r, backbone=None)) for r in draws]
    assert np.mean(gains) > 0.02


@pytest.mark.parametrize("texts", [["w", "x", "y", "z"], ["1", "2", "3", "4"], NAMES[::-1]])
def test_names_that_disagree_change_nothing(pool, texts):
    result = fitted(pool, range(20), dict(zip(NAMES, texts, strict=True)))
    assert result.fitted.prob.equal(fitted(pool, range(20), backbone=None).fitted.prob)


def test_a_class_with_no_label_goes_by_name_and_is_never_confident(pool):
    rows = [row for row in range(120) if TRUTH[row] != "bee"]
    result = fitted(pool, rows)
    table, new = result.predictions, result.predict(pool.raw[0])
    assert result.model.by_name == ["bee"] and accuracy(result) > 0.9
    assert table.index[table.status == "given"].tolist() == rows
    assert sorted(result.trust.evidence.rows.tolist()) == rows
    for found in (table, new):
        assert set(found.label[found.status == "confident"]) == {"ant", "cat", "dog"}
    assert result.trust.foreign >= (table.label == "bee").mean()

    parts = dict(pool._parts)
    later = result.update({1: "bee"})
    assert later.model.by_name == [] and later.pool is pool
    assert all(pool._parts[key] is part for key, part in parts.items())


def test_no_class_goes_by_a_name_that_the_labels_refute(pool):
    result = fitted(pool, [0, 4, 8, 12, 2, 6, 10, 14], dict(zip(NAMES, NAMES[::-1], strict=True)))
    assert result.model.classes == ["ant", "cat"]


def test_one_answer_against_the_names_loses_no_class(pool):
    assert fitted(pool, [], more={0: "bee"}).model.classes == NAMES


def test_an_answered_row_never_stands_in(pool):
    bees = dict.fromkeys(range(1, 240, 4), "(none)")
    result = fitted(pool, [], more=bees)
    assert not (result._names.stand_ins[list(bees)] >= 0).any()
    assert "bee" not in result.model.classes


def test_numbers_are_no_names(pool):
    assert repr(fitted(pool, [], [1, 2, 3])) == "Result(240 examples, no class yet)"


def test_names_are_spelled_as_words():
    assert {as_words(name).lower() for name in ("top_up", "top-up", "TopUp")} == {"top up"}


@pytest.mark.parametrize("classes", ["ab", {"a": 1, "b": 2}, ["a", ""], ["a", "(none)"]])
def test_bad_classes_are_refused(classes):
    with pytest.raises(ValueError, match="classes"):
        fit([[0.0], [1.0]], classes=classes)


def test_descriptions_give_a_saved_model(tiny_model, tickets, tmp_path):
    texts = list(tickets.table.body)
    with torch.inference_mode():
        result = fit(texts, classes=DESCRIBED, backbone=tiny_model)
    assert result.predictions.label.tolist() == tickets.truth
    result.save(tmp_path)
    model = load_model(tmp_path)
    assert model.by_name == list(TOPICS) and model.predict(texts).equals(result.predict(texts))
    assert json.loads((tmp_path / "model.json").read_bytes())["format_version"] == 4


def test_the_trainer_keeps_descriptions_between_rounds(train, tiny_model, tickets, tmp_path):
    tickets.table.drop(columns="label").to_csv(tmp_path / "tickets.csv", index=False)
    (tmp_path / "classes.yaml").write_text("".join(f"{k}: {v}\n" for k, v in DESCRIBED.items()))
    data = ["data=table", f"data.root={tmp_path}/tickets.csv", f"backbone.name={tiny_model}"]
    first = train(*data, f"classes={tmp_path}/classes.yaml")
    inline = train(*data, "classes={" + ",".join(f"{k}:{v}" for k, v in DESCRIBED.items()) + "}")
    assert first.rows("predictions.csv") == inline.rows("predictions.csv")
    (tmp_path / "classes.yaml").unlink()
    answers = first.answer(dict(zip(tickets.table.ticket_id, tickets.truth, strict=True)), 1)
    second = train(f"previous={first.folder}")
    assert (first.given, second.given) == ({}, answers)
    assert [row["label"] for row in second.rows("predictions.csv")] == tickets.truth
