# @package _global_
defaults:
  - override /data: cifar10

experiment:
  labels: [40, 0.01]
  methods: [augprop, no_metric, no_spreading, no_self_training, no_smoothing, no_pseudo_labels]
  seeds: [0, 1, 2, 3, 4]
  variants:
    no_metric: {name: augprop, without: [metric]}
    no_spreading: {name: augprop, without: [spreading]}
    no_self_training: {name: augprop, without: [self_training]}
    no_smoothing: {name: augprop, without: [smoothing]}
    no_pseudo_labels: {name: augprop, without: [pseudo_labels]}
