# What all shipped experiments share, so that methods are compared on equal terms.
seed: 0
vars:
  loss: dssim  # the distance that a method's losses use
data:
  type: virtual_stage
optimizer:
  type: muon
  lr: 1.0e-2
train:
  steps: 2000
  batch_size: 8
