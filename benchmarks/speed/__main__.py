"""Times every public operation and the trainer beside their peers, on the GPU if there is one."""

import logging
from pathlib import Path

import torch

from benchmarks.common import load, parser
from benchmarks.speed import commands, embedding, fits, graphs, layers, neighbors
from benchmarks.speed.timing import Race, measure

GROUPS = ("knn", "knn-large", "layers", "fit", "wide", "commands")
#: Groups that run on data of their own, if it is given.
WITH_DATA = {
    "suite": (fits.suite_races, "a folder of fully labelled .npz files"),
    "graphs": (graphs.races, "a folder of fully labelled graphs"),
    "texts": (fits.text_races, "a .csv with the columns text and label"),
    "images": (embedding.races, "a folder of class folders"),
}


def table_row(race: Race) -> str:
    """Returns the first contestant's time and memory, and the others' times over its own."""
    timings = measure(race)
    checks = {n: f" ({race.check(t.result)})" if race.check else "" for n, t in timings.items()}
    (first, (seconds, memory, _)), *others = timings.items()
    ratios = (f"{name} {t.seconds / seconds:.2f}{checks[name]}" for name, t in others)
    time = f"{1000 * seconds:,.{1 if seconds < 0.1 else 0}f}{checks[first]}"
    return f"| {race.name} | {time} | {memory:,.0f} | {'; '.join(ratios)} |"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--groups", nargs="*", choices=GROUPS, default=GROUPS)
    for name, (_, description) in WITH_DATA.items():
        arguments.add_argument(f"--{name}", type=Path, help=description)
    options = arguments.parse_args()
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    views, y, _, _ = load(options.embeddings)
    views = views.to("cuda" if torch.cuda.is_available() else "cpu")
    groups = {
        "knn": neighbors.races(views),
        "knn-large": neighbors.large_races(views),
        "layers": layers.races(views, y),
        "fit": fits.races(views, y),
        "wide": fits.wide_races(),
        "commands": commands.races(),
    }
    chosen = [groups[name] for name in options.groups]
    chosen += [
        races(path) for name, (races, _) in WITH_DATA.items() if (path := vars(options)[name])
    ]
    print("| work | ms | MiB | the others' times over ours |\n" + "| --- " * 4 + "|")
    for race in (race for group in chosen for race in group):
        print(table_row(race), flush=True)


if __name__ == "__main__":
    main()
