"""Times every public operation and the trainer beside their peers, on the GPU if there is one."""

from pathlib import Path

import torch

from benchmarks.common import load, parser
from benchmarks.speed import commands, layers, neighbors, trainer
from benchmarks.speed.timing import measure

GROUPS = ("knn", "knn-large", "layers", "fit", "embed", "commands")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("images", type=Path, help="a folder of class folders")
    arguments.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    options = arguments.parse_args()
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    views, y, _, _ = load(options.embeddings)
    views = views.to(device)
    groups = {
        "knn": neighbors.races(views),
        "knn-large": neighbors.large_races(views),
        "layers": layers.races(views, y),
        "fit": trainer.fit_races(views, y),
        "embed": trainer.embedding_races(options.images, device),
        "commands": commands.races(),
    }
    print("| work | contestant | ms | time over ours | MiB | result |\n" + "| --- " * 6 + "|")
    for race in (race for group in options.only for race in groups[group]):
        ours = None
        for name, (seconds, memory, result) in measure(race).items():
            title, ours = ("", ours) if ours else (race.name, seconds)
            quality = race.check(result) if race.check else ""
            time = f"{1000 * seconds:,.{1 if seconds < 0.1 else 0}f}"
            cells = [title, name, time, f"{seconds / ours:.2f}", f"{memory:,.0f}", quality]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
