# The run that is shipped as pretrained:delighter. docs/methods/portrait.md says how its two folders of labels are made.
extends: base.yaml
method: pretrained portrait
vars:
  close: labels/close
  wide: labels/wide
  backdrops: envmaps

data: {type: varied_stage, seed: 1, subjects: 200, background: 0}
model:
  encoder: {type: delighter}
  renderer: {type: skin}
  source_light: false

optimizer: {weight_decay: 0.02, warmup: 0.01}
train:
  clip: 1.0
  ema: 0.99
  validation_pairs: 64
  select: seen
  sources:
    stage:
      share: 0.4
      data:
        type: varied_stage
        seed: 1
        subjects: 640
        background: 0
        augment: &augment {intensity: [0.7, 0.7], light_noise: 0, zoom: 0.16, shift: 0.035, warp: 0.012, mix: 0.4, fill: 0.5}
    close:
      share: 0.4
      data: {type: fitted_portraits, root: "${vars.close}", backdrops: "${vars.backdrops}", augment: *augment}
    wide:  # for the matte of the shoulders
      share: 0.2
      data:
        type: fitted_portraits
        root: ${vars.wide}
        sides: 3.4
        field: 3.4
        lights: 8
        backdrops: ${vars.backdrops}
        augment: *augment
stages:
  - {optimizer: {schedule: constant}}
  - {model: {encoder: {hard_cases: true}}}
losses:
  even: {type: seen_error, layer: albedo, target: true_even, weight: 2.0, sources: [stage, close]}
  relit: {type: seen_error, layer: image, target: true_image, weight: 1.5, sources: [stage, close]}
  grain: {type: grain_error, weight: 1.0, sources: [stage, close]}
  shape: {type: shape_error, weight: 0.6, sources: [stage, close]}
  cast: {type: l1, layer: cast, target: true_cast, weight: 0.3, sources: [stage, close]}
  matte: {type: matte_error, weight: 0.6}
eval:
  metrics:
    seen: {type: seen_error}
presets:
  quick:
    optimizer: {lr: 0.005}
    train: {batch_size: 10, validations: 4}
    stages: {"1": {train: {steps: 3000}}, "2": {train: {steps: 3600}}}
  smoke:
    data: {subjects: 4, lights: 8}
    stages: [{optimizer: {schedule: constant}, train: {steps: 2}}, {train: {steps: 2}}]
    train: {batch_size: 5, sources: {stage: {data: {subjects: 4, lights: 8}}}}
