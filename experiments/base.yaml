# What all shipped experiments share, so that methods are compared on equal terms.
seed: 0
vars:
  loss: dssim  # the distance that a method's losses use
data:
  type: virtual_stage
optimizer:
  type: adamw
  lr: 3.0e-3
train:
  steps: 2000
  batch_size: 8
