# Ours plus, and then a flow that samples what its render lacks. The second stage trains on LPIPS too.
extends: ours_plus.yaml
method: flow
model:
  refiner: [{type: correction}, {type: flow, lr: 0.01}]
stages:
  - name: render
    model:
      refiner: [{type: correction}]
  - name: flow
    data:
      augment: {texture: 0.03, warp: 0.005}  # the targets must look like real frames
    losses:
      flow: {type: l1, layer: ratio, target: true_ratio, weight: 0.5}
      # These three look at the sample.
      lpips: {type: lpips}
      image: {weight: 0.5}
      pixels: {weight: 0.2}
      albedo: null
      normals: null
      relief: null
      visibility: null
presets:
  quick:
    data: {size: 64}
    optimizer: {lr: 0.005}
    stages:  # together in the time of ours_plus's 3,600 steps
      render:
        optimizer: {lr: 0.016}
        train: {steps: 1500}
      flow:
        train: {steps: 650, batch_size: 4, validations: 1}  # the best DSSIM would choose the blurriest weights
  paper:
    model:
      refiner: {"1": {lr: null}}
