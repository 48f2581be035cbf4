# The control for ours_dssim: its backbone and inputs, with no physics and no guidance.
extends: base.yaml
method: direct
model:
  renderer: {type: direct_unet}
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
presets:
  quick:
    train: {steps: 1500}  # in the time of ours_dssim's 1,000
