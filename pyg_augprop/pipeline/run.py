"""One run of the trainer."""

import json
import logging
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from omegaconf import OmegaConf

from pyg_augprop.evaluation.estimate import estimate_accuracy
from pyg_augprop.evaluation.tables import markdown, run_table
from pyg_augprop.model import Classifier, model_files
from pyg_augprop.pipeline.command import from_first_rank, process_group
from pyg_augprop.pipeline.config import TrainConfig
from pyg_augprop.pipeline.experiment import run_experiment
from pyg_augprop.pipeline.findings import Findings
from pyg_augprop.pipeline.outcome import Source
from pyg_augprop.pipeline.stages import fit_baseline, fit_from, measuring_graph, prepare, score
from pyg_augprop.storage import check_writable, write_together

log = logging.getLogger(__name__)

_RESULTS = (
    *("config.yaml", "metrics.json", "model.json", "model.safetensors", "predictions.csv"),
    *("review.csv", "unreadable.csv", "report.html", "results.csv", "results.md", "plots.png"),
)
_UNFINISHED = ".unfinished"


def train(config: TrainConfig, folder: Path) -> None:
    """Runs the trainer or an experiment, and writes its files into ``folder``."""
    with process_group() as rank:
        _check_unused(folder, config)
        check_writable(folder)
        first_folder = from_first_rank(folder)
        source = prepare(config)
        files, text = (run_experiment if config.experiment.methods else _run_once)(source, config)
    if rank == 0:
        _check_unused(folder, config)  # Another run may have finished meanwhile.
        _publish(folder, {"config.yaml": OmegaConf.to_yaml(asdict(config)).encode()} | files)
        print(f"\n{text}\n\nResults are in {folder}")
    elif folder != first_folder:
        with suppress(OSError):
            folder.rmdir()  # Hydra made one for each rank.


def _check_unused(folder: Path, config: TrainConfig) -> None:
    if config.overwrite or (folder / _UNFINISHED).exists():
        return
    if present := [name for name in _RESULTS if (folder / name).exists()]:
        raise FileExistsError(
            f"{folder} already holds {', '.join(present)}. "
            "Choose another hydra.run.dir, or pass overwrite=true."
        )


def _publish(folder: Path, files: dict[str, bytes]) -> None:
    """Marks the folder while files move in, so that a run killed just then can be repeated."""
    write_together(folder, {_UNFINISHED: b""} | files)
    for name in (*(set(_RESULTS) - set(files)), _UNFINISHED):
        (folder / name).unlink(missing_ok=True)


def _run_once(source: Source, config: TrainConfig) -> tuple[dict[str, bytes], str]:
    name = config.method.name
    log.info(f"Fitting {name} on {len(source.dataset.pool.ids):,} examples")
    baseline = fit_baseline(source, config)
    outcome = fit_from(baseline, source, config)
    if name == "probe" and outcome is not baseline:
        name = "tuned_probe"
    graph = measuring_graph(outcome, config)
    metrics = {
        key: score(result, graph, config.method.gamma) | {"estimated_accuracy": None}
        for key, result in {name: outcome, "probe": baseline}.items()
    }
    findings = Findings(source.dataset, outcome, config)
    summary = [findings.overview(), *outcome.fit.notes]
    # After fine-tuning, the two fits hold out different labels, so each is judged by itself.
    probe_fit = outcome.probe.fit()
    if estimate := estimate_accuracy(outcome.fit, probe_fit):
        metrics[name]["estimated_accuracy"] = estimate.method._asdict()
        if config.method.name != "probe":
            metrics[name]["estimated_gain"] = estimate.gain._asdict()
        if not outcome.fit.held_out.equal(probe_fit.held_out):
            summary.append(estimate.verdict)
    if outcome.probe is not baseline.probe:
        estimate = estimate_accuracy(baseline.fit, baseline.fit)
    if estimate:
        metrics["probe"]["estimated_accuracy"] = estimate.probe._asdict()

    files = findings.tables()
    files |= model_files(Classifier(outcome.fit.head, outcome.task.classes, outcome.backbone))
    if config.report:
        files["report.html"] = findings.report(summary, run_table(metrics))
    files["metrics.json"] = json.dumps(metrics, indent=2).encode()
    return files, "\n".join([markdown(*run_table(metrics)), "", *summary])
