# The run that is shipped as pretrained:field: its reflectance, on a run of pretrained_geometry.yaml.
extends: pretrained_geometry.yaml
method: pretrained field
vars: {geometry: runs/geometry}
model:
  encoder: {unwrap: true, frozen: true, init_from: "${vars.geometry}"}
  renderer: {type: uv_skin}
losses:
  landmarks: null
  parameters: null
  photometric: null
  prior: null
  l1: {type: l1, weight: 2.0}
  dssim: {type: dssim, weight: 1.0}
train:
  select: dssim
  sources:
    varied: {share: 0.25, data: {augment: {new_view: 0}}}
    cameras: {share: 0.5}
    real: {share: 0.25, data: {augment: {new_view: 0}}}
presets:
  quick:
    train: {steps: 1200, batch_size: 8, validations: 3}
