# SfSNet with its own losses, trained under smooth light on the virtual stage and applied unchanged to `data`.
# It stands in for the authors' weights, which are not to be had.
extends: sfsnet_retrained.yaml
vars: {loss: l1}
model: {source_light: false}
losses: {image: null}
train:
  data:
    type: virtual_stage
    background: 0.0
    augment: {mix: 1.0, mix_sharpness: 8.0}
