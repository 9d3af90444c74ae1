defaults:
  - _self_
  - override hydra/job_logging: none

root: datasets/planetoid
datasets: [Cora, CiteSeer, PubMed]
protocols: [public, 1, 2, 5, 20] # the public split, or labels a class
seeds: 10
methods: '' # a regular expression that picks some
