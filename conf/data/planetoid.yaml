# @package _global_
data:
  name: planetoid
  root: datasets
  graph: Cora
