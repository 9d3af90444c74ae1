"""Are the review list's picks worth more than random ones, and are its disputes right?"""

import torch

from benchmarks.common import draw, flip_a_tenth, load, parser
from pyg_augprop.evaluation.measures import accuracy
from pyg_augprop.evaluation.review import disputed_labels, label_next
from pyg_augprop.evaluation.tables import markdown, mean_and_spread, paired_difference
from pyg_augprop.methods.base import Fit, Pool
from pyg_augprop.methods.fit import fit_pool
from pyg_augprop.methods.settings import GraphSettings, Settings


def main() -> None:
    views, y, x_test, y_test = load(parser(__doc__).parse_args().embeddings)
    classes = int(y.max()) + 1

    def fit(given: torch.Tensor, seed: int) -> Fit:
        return fit_pool(Pool(views[0], given, views[1:]), Settings(), GraphSettings(), seed)[0]

    random, chosen, flips = [], [], []
    for seed in range(5):
        torch.manual_seed(seed)
        given = draw(y, 40, seed)
        first, open_rows = fit(given, seed), (given < 0).nonzero().squeeze(1)
        for scores, rows in (
            (random, open_rows[torch.randperm(len(open_rows))[:160]]),
            (chosen, label_next(first, first.space, 160, seed)),
        ):
            head = fit(given.index_put((rows,), y[rows]), seed).head
            scores.append(accuracy(head.predict(x_test)[0], y_test))

        given = draw(y, 1000, seed)
        flipped = flip_a_tenth(given, classes)
        disputed = disputed_labels(fit(given, seed))[0][:100]
        flips.append(float(torch.isin(disputed, flipped).float().mean()))

    header = ["40 + 160 random", "40 + 160 listed", "difference", "flips in the first 100 disputed"]
    row = [mean_and_spread(random), mean_and_spread(chosen), paired_difference(chosen, random)]
    print(markdown([[*row, mean_and_spread(flips)]], header))


if __name__ == "__main__":
    main()
