# @package _global_
defaults:
  - override /data: cifar10

experiment:
  labels: [40, 0.01]
  methods: [augprop, no_metric, no_spreading, no_self_training, no_smoothing, no_pseudo_labels]
  seeds: [0, 1, 2, 3, 4]
  variants:
    augprop: {name: augprop, head: linear}
    no_metric: {name: augprop, head: linear, without: [metric]}
    no_spreading: {name: augprop, head: linear, without: [spreading]}
    no_self_training: {name: augprop, head: linear, without: [self_training]}
    no_smoothing: {name: augprop, head: linear, without: [smoothing]}
    no_pseudo_labels: {name: augprop, head: linear, without: [pseudo_labels]}
