version: 1

tags:
  CostCenter: {pattern: "[0-9]{5}"}
  Environment: {allowed: [prod, dev], default: dev}
  Owner:

clusters:
  - match: {platform: pcs, name: research}
    queues:
      batch: [c6i, c7i]
      gpu: ["gpu-*"]
      debug: [c6i]
  - match: {platform: pcs, name: materials}
    images:
      "*": ami-0123456789abcdef0
  - match: {platform: parallelcluster, name: weather}
    queues:
      forecast: [hpc7a]
  - match: {platform: parallelcluster, name: cfd}
    queues:
      solve: [hpc6a, hpc7a]
  - match: {platform: batch}
    queues:
      genomics: [spot, on-demand]
  - match: {platform: hyperpod}
    queues:
      train: [p5]

versions:
  parallelcluster: {minimum: 3.16.1}
  slurm: {minimum: 25.11}

exemptions:
  - {match: {name: archive}, rules: ["versions.*"], reason: Kept as it is to reproduce published results}
