# @package _global_
defaults:
  - override /data: cifar10

experiment:
  labels: [40, 0.01, 0.02, 0.05, 0.1]
  methods: [augprop, augprop_mlp, laplacian, harmonic, pseudo_label]
  seeds: [0, 1, 2, 3, 4]
  variants:
    augprop: {name: augprop, head: linear} # Like the probe.
    augprop_mlp: {name: augprop, head: mlp}
