import numpy as np
import pytest
import yaml

from pyg_augprop import fit, load_model
from pyg_augprop.methods import AugProp
from tests.conftest import TOPICS

WORDS = [word for words in TOPICS.values() for word in words]


@pytest.fixture
def texts():
    return [" ".join(words) for words in np.random.default_rng(0).choice(WORDS, (300, 6))]


def test_an_encoder_learns_what_its_embeddings_lack(tiny_model, texts, tmp_path):
    truth = np.array([int(text.split()[0] in WORDS[:7]) for text in texts])  # By word order.
    frozen = fit(texts, dict(enumerate(truth[:200])), backbone=tiny_model)
    before = frozen.predict(texts)
    tuned = frozen.finetune(lr=1e-2, steps=150)
    gain = (tuned.predictions.label == truth)[200:].mean() - (before.label == truth)[200:].mean()
    assert gain > 0.1
    assert frozen.predict(texts).equals(before)
    tuned.save(tmp_path)
    assert load_model(tmp_path).predict(texts).equals(tuned.predict(texts))
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["encoder"]["steps"] == 150
    with pytest.raises(ValueError, match="tuned already"):
        tuned.update({250: 1}).finetune()


def test_learning_noise_by_heart_leaves_the_estimate_at_chance(tiny_model, texts):
    noise = np.random.default_rng(1).integers(2, size=150)
    frozen = fit(texts, dict(enumerate(noise)), backbone=tiny_model)
    tuned = frozen.finetune(lr=1e-2, steps=100, epochs=2)
    unseen = frozen.folds.rows[frozen.folds.member == 1].numpy()
    right = (tuned.predict(texts[:150]).label == noise).to_numpy()
    assert np.delete(right, unseen).mean() > 0.85
    for result in (tuned, tuned.update(seed=1)):
        assert set(result.trust.evidence.rows.tolist()) <= set(unseen)
    assert tuned.estimate.method.low < 0.5 < tuned.estimate.method.high


def test_the_tuned_fit_keeps_the_proportions_that_its_head_finds(tiny_model, texts):
    given = {row: "ab"[text.split()[0] in WORDS[:7]] for row, text in enumerate(texts[:40])}
    frozen = fit(texts, given, backbone=tiny_model)
    seen = frozen.folds.rows[frozen.folds.member != 1].tolist()
    teacher = fit(texts, {row: given[row] for row in seen}, backbone=tiny_model)
    share = (teacher.predict(texts).label == "a").mean()
    tuned = frozen.finetune(lr=1e-12, steps=1)
    assert float(tuned.fitted.prior[0]) == pytest.approx(share, abs=0.005)
    assert tuned.update({50: "c"}).model.classes == ["a", "b", "c"]
    own = frozen.update(method=AugProp(class_prior=[1, 3])).finetune(steps=1)
    assert own.fitted.prior.tolist() == [0.25, 0.75]


def test_the_trainer_tunes_a_text_encoder(train, tiny_model, tickets, tmp_path):
    tickets.table.to_csv(tmp_path / "tickets.csv", index=False)
    data = ["data=table", f"data.root={tmp_path}/tickets.csv", f"backbone.name={tiny_model}"]
    runs = train(*data), train(*data, "encoder.finetune=true", "encoder.steps=3")
    assert len({load_model(run.folder).backbone.describe()["sha256"] for run in runs}) == 2
    assert [row["label"] for row in runs[1].rows("predictions.csv")] == tickets.truth


def test_what_cannot_be_tuned_is_named():
    x = [[0.0], [1], [8], [9]]
    with pytest.raises(ValueError, match="needs labels"):
        fit(x).finetune()
    with pytest.raises(ValueError, match="needs images or texts"):
        fit(x, ["a", None, None, "b"]).finetune()
