#!/usr/bin/env bash
# Tests and times every CUDA path. Usage: benchmarks/gpu.sh EMBEDDINGS.npz CIFAR_FOLDER OUT_FOLDER
set -euo pipefail
python -c "import torch; print(torch.cuda.get_device_name())"
mkdir -p "$3"
python -m pytest | tee "$3/tests.txt"
python -m benchmarks.speed "$1" --groups knn knn-large layers fit --images "$2/test" | tee "$3/speed.md"

cifar=(data=folder "data.root=$2" backbone=vit_small "cache_dir=$(mktemp -d)")
time python -m pyg_augprop.train "${cifar[@]}" labels=0.01 "hydra.run.dir=$3/run"
python -m pyg_augprop.train experiment=cifar10 "${cifar[@]}" "hydra.run.dir=$3/table"
