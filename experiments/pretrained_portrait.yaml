# The run that is shipped as pretrained:portrait. docs/methods/portrait.md says how its folder of labels is made.
extends: base.yaml
method: pretrained portrait
vars:
  labels: labels
  ict: ICT-FaceKit

data:
  type: scanned_heads
  root: ${vars.labels}
  ict: ${vars.ict}
  size: 160
  pair_offsets: [1]
  augment: {intensity: [1, 1], light_noise: 0.2, zoom: 0, shift: 0, warp: 0, texture: 0, extra: {type: reframe}}
model:
  encoder: {type: deshader}
  renderer: {type: reshader}
  source_light: false

optimizer: {lr: 0.008, weight_decay: 0.02, warmup: 0.02}
train:
  steps: 2100
  batch_size: 8
  clip: 1.0
  ema: 0.99
  validations: 1
  validation_pairs: 16
  select: seen
losses:
  albedo: {type: seen_error, layer: albedo, target: true_albedo, weight: 2.0}
  relit: {type: seen_error, layer: image, target: true_image, weight: 1.0}
  shape: {type: shape_error, weight: 2.5}
  surface: {type: surface_error, weight: 0.3}
  real: {type: real_photo_error, reconstruction: 2.0, weight: [[0, 0], [0.2, 0.25]]}
eval:
  max_pairs: 32
  metrics:
    seen: {type: seen_error}
presets:
  smoke:
    train: {steps: 2, batch_size: 2}
