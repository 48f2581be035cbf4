# What all shipped experiments share, so that methods are compared on equal terms.
seed: 0
vars:
  loss: dssim  # the distance that a method's losses use
data:
  type: virtual_stage
optimizer:
  type: muon
presets:  # what suits a short training on a CPU goes under quick
  quick:
    optimizer: {lr: 0.01}
  paper:
    optimizer: {lr: 0.002, block_rows: 64}
    data:
      augment: {flip_horizontal: 0.5, flip_vertical: 0.5, intensity: [0.6, 1.1]}
