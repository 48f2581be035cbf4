# The geometry of pretrained:field. docs/methods/reflectance-field.md says how its folder of labels is made.
extends: base.yaml
method: pretrained geometry
vars: {close: labels/close}

data: {type: varied_stage, seed: 1, subjects: 200, lights: 12, background: 0}
model:
  encoder: {type: delit_head, unwrap: false}
  renderer: {type: copy_input}
  source_light: false
train:
  clip: 5.0
  ema: 0.98
  validation_pairs: 60
  select: landmark_error
  mask: face_mask
  sources:
    varied:
      share: 0.25
      data:
        type: varied_stage
        seed: 1
        subjects: 400
        lights: 12
        background: 0
        # Landmarks and head parameters cannot follow flips or warps.
        augment: &augment {flip_horizontal: 0, warp: 0, zoom: 0.16, shift: 0.06, mix: 0.4, fill: 0.5}
    cameras:
      share: 0.35
      data: {type: virtual_stage, rig: 8x150, subjects: 1600, views: 2, lights: 12, size: 64, background: 0, augment: *augment}
    real:
      share: 0.4
      data: {type: fitted_portraits, root: "${vars.close}", lights: 8, augment: *augment}
optimizer: {weight_decay: 0.02}
losses:
  landmarks: {type: landmarks, weight: 2.0}
  parameters: {type: head_parameters, weight: 1.0, sources: [varied, cameras]}
  photometric: {type: photometric_harmonics, weight: 2.0, sources: [real]}
  prior: {type: head_prior, weight: 0.004, sources: [real]}
eval:
  mask: face_mask
  max_pairs: 120
  metrics:
    lpips: null
    landmark_error: {type: landmark_error}
    vertex_error_mm: {type: vertex_error_mm}
presets:
  quick:
    train: {steps: 2600, batch_size: 12, validations: 6}
  smoke:
    data: {subjects: 4, lights: 8}
    train:
      batch_size: 3
      sources: {varied: {data: {subjects: 4, lights: 8}}, cameras: {data: {subjects: 4, lights: 8, size: 32}}}
