import numpy as np
import pytest
import torch
from scipy.stats import kstest

from pyg_augprop import fit
from pyg_augprop.evaluation.picks import cover
from tests.clusters import answer, blobs


def test_finds_the_wrong_label_and_asks_about_every_row_once():
    x, given, _ = blobs([100] * 2, 10, spread=2)
    given[4] = 1
    asked = fit(x, given).review(1000)
    assert asked.iloc[0].tolist()[:5] == [4, None, "disputed", 1, 0]
    assert sorted(asked.id[asked.reason != "disputed"]) == (given < 0).nonzero().squeeze(1).tolist()


def test_any_top_part_holds_a_fair_sample():
    x, given, _ = blobs([300] * 3, 10, spread=0.5)
    first, ranks = fit(x, given, method="probe"), []
    for seed in range(12):
        result = first.update(seed=seed)
        asked = result.review(90).query("reason != 'disputed'")
        assert (asked.reason == "audit").tolist() == [True, False, False] * 30
        audit = asked[asked.reason == "audit"]
        assert audit[["suggested", "confidence"]].isna().all(axis=None)
        ranks += (
            result.predictions.confidence[given.numpy() < 0].rank(pct=True)[audit.id[:10]].tolist()
        )
    assert kstest(ranks, "uniform").pvalue > 0.01


@pytest.mark.parametrize("word", [1, "(skip)"])
def test_a_checked_label_is_not_disputed_again(word):
    x, given, _ = blobs([100] * 2, 10, spread=2)
    given[4] = 1
    asked = (first := fit(x, given)).review(0).assign(label=word)
    result = first.update(asked)
    assert asked.id.tolist() == [4] and result.review(0).empty
    assert result.predictions.loc[4, ["label", "status"]].tolist() == [1, "given"]


def test_answered_rows_are_not_asked_again_and_blank_audit_rows_are():
    x, given, y = blobs([60] * 2, 10, spread=2)
    asked = answer((first := fit(x, given)).review(9), y).astype({"label": object})
    asked.loc[:2, "label"] = [None, "(Skip)", "(none)"]
    result = first.update(asked)
    again = result.review(200).id
    assert again[0] == asked.id[0] and not again.isin(asked.id[1:]).any()
    assert result.predictions.status[asked.id[2]] == "unknown"
    assert result.model.classes == ["0", "1"]


def test_unlabelled_clusters_reach_the_list_and_the_report(tmp_path):
    x, given, y = blobs([150, 150, 150, 60, 30], 15, spread=2)
    result = fit(x, given.masked_fill(y > 2, -1))
    picks = result.review(12).dropna(subset="note")[:2]
    assert picks.note.tolist() == ["possible new class: 60 rows", "possible new class: 30 rows"]
    assert y[picks.id.tolist()].tolist() == [3, 4]
    result.save(tmp_path)
    assert "60 unknown rows, such as" in (tmp_path / "report.html").read_text("utf-8")
    named = result.update(answer(picks, y)).predictions
    assert np.array_equal(named.label, y) and (named.status == "unknown").sum() < 45
    assert torch.equal(
        y[result.update({picks.id.iloc[0]: "(none)"}).new_classes()[0]].unique(), torch.tensor([4])
    )


def test_a_large_sure_region_without_an_answer_gets_a_pick():
    points = torch.cat([torch.randn(200, 2), 30 + torch.randn(200, 2)])
    doubt = torch.cat([torch.full((200,), 0.2), torch.zeros(200)])
    assert max(cover(points, doubt, answered=points[:20], count=2)) >= 200


def test_a_first_list_reaches_every_cluster():
    x, _, y = blobs([200, 100, 50, 25, 25], 1, spread=2)
    asked = fit(x).review(15).query("reason != 'audit'")
    assert y[asked.id.tolist()].unique().tolist() == [0, 1, 2, 3, 4]
