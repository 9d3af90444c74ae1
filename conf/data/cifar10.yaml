# @package _global_
data:
  name: cifar10
  root: datasets
labels: 0.01
