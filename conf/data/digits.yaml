# @package _global_
defaults:
  - override /backbone: pixels

data:
  name: digits
labels: 50
views:
  flip: false
