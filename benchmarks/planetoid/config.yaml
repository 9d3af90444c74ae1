defaults:
  - _self_
  - override hydra/job_logging: none

root: datasets/planetoid
datasets: [Cora, CiteSeer, PubMed]
protocols: [1, 2, 5, 20, public] # labels a class with no validation labels, or the public split
seeds: 8
methods: '' # a regular expression that picks some
cache: outputs/planetoid-cells # finished cells, which are reused until the code or the data changes
