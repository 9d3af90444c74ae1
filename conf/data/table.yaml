# @package _global_
defaults:
  - override /backbone: mpnet

data:
  name: table
views:
  count: 0
