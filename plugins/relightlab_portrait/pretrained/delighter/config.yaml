name: pretrained_portrait
method: pretrained portrait
preset: quick
seed: 0
vars:
  loss: dssim
  close: labels/close
  wide: labels/wide
  backdrops: envmaps
data:
  type: varied_stage
  size: 128
  aspect: 1.0
  margin: 0.0
  train: null
  val: null
  test: null
  pair_offsets:
  - 7
  hold_out_lights: false
  guidance: auto
  stereo: robust
  shadow_fraction: 0.5
  register: false
  background: 0.0
  augment:
    flip_horizontal: 0.5
    flip_vertical: 0.0
    intensity:
    - 0.6
    - 1.1
    light_noise: 0.01
    crop: true
    shift: 0.03
    zoom: 0.05
    warp: 0.015
    texture: 0.1
    mix: 0.0
    mix_sharpness: 100.0
    fill: 0.0
    backdrop: 0.0
    camera: 0.0
    new_view: 0.5
  seed: 1
  rig: 1x150
  subjects: 200
  sequences: 1
  views: 1
  lights: 28
  occluders: 0.05
  glasses: 0.18
  shiny: 0.5
  turned: 0.35
model:
  encoder:
    type: delighter
    hard_cases: true
    lr: null
    frozen: false
    init_from: null
    widths:
    - 32
    - 56
    - 96
    - 128
    - 160
  renderer:
    type: skin
    lr: null
    frozen: false
    init_from: null
    softness: 0.02
  refiner: null
  source_light: false
losses:
  even:
    type: seen_error
    layer: albedo
    target: true_even
    weight: 2.0
    sources:
    - stage
    - close
    structure: 1.0
  relit:
    type: seen_error
    layer: image
    target: true_image
    weight: 1.5
    sources:
    - stage
    - close
    structure: 1.0
  grain:
    type: grain_error
    layer: image
    target: null
    weight: 1.0
    sources:
    - stage
    - close
  shape:
    type: shape_error
    layer: image
    target: null
    weight: 0.6
    sources:
    - stage
    - close
  cast:
    type: l1
    layer: cast
    target: true_cast
    weight: 0.3
    sources:
    - stage
    - close
  matte:
    type: matte_error
    layer: image
    target: null
    weight: 0.6
    sources: null
optimizer:
  type: muon
  lr: 0.005
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.02
  schedule: linear
  warmup: 0.01
train:
  steps: 3600
  batch_size: 10
  accumulate: 1
  validations: 4
  validation_pairs: 64
  select: seen
  log_every: 20
  checkpoint_seconds: 60.0
  precision: auto
  compile: false
  overfit: false
  mask: mask
  data: null
  sources:
    stage:
      share: 0.4
      data:
        type: varied_stage
        size: 128
        aspect: 1.0
        margin: 0.0
        train: null
        val: null
        test: null
        pair_offsets:
        - 7
        hold_out_lights: false
        guidance: auto
        stereo: robust
        shadow_fraction: 0.5
        register: false
        background: 0.0
        augment:
          flip_horizontal: 0.5
          flip_vertical: 0.0
          intensity:
          - 0.7
          - 0.7
          light_noise: 0.0
          crop: true
          shift: 0.035
          zoom: 0.16
          warp: 0.012
          texture: 0.1
          mix: 0.4
          mix_sharpness: 100.0
          fill: 0.5
          backdrop: 0.0
          camera: 0.0
          new_view: 0.5
        seed: 1
        rig: 1x150
        subjects: 640
        sequences: 1
        views: 1
        lights: 28
        occluders: 0.05
        glasses: 0.18
        shiny: 0.5
        turned: 0.35
    close:
      share: 0.4
      data:
        type: fitted_portraits
        size: 128
        aspect: 1.0
        margin: 0.0
        train: null
        val: null
        test: null
        pair_offsets:
        - 7
        hold_out_lights: false
        guidance: auto
        stereo: robust
        shadow_fraction: 0.5
        register: false
        background: 0.0
        augment:
          flip_horizontal: 0.5
          flip_vertical: 0.0
          intensity:
          - 0.7
          - 0.7
          light_noise: 0.0
          crop: true
          shift: 0.035
          zoom: 0.16
          warp: 0.012
          texture: 0.1
          mix: 0.4
          mix_sharpness: 100.0
          fill: 0.5
          backdrop: 0.0
          camera: 0.0
          new_view: 0.5
        root: labels/close
        sides: 2.0
        field: 1.54
        lights: 20
        backdrops: envmaps
    wide:
      share: 0.2
      data:
        type: fitted_portraits
        size: 128
        aspect: 1.0
        margin: 0.0
        train: null
        val: null
        test: null
        pair_offsets:
        - 7
        hold_out_lights: false
        guidance: auto
        stereo: robust
        shadow_fraction: 0.5
        register: false
        background: 0.0
        augment:
          flip_horizontal: 0.5
          flip_vertical: 0.0
          intensity:
          - 0.7
          - 0.7
          light_noise: 0.0
          crop: true
          shift: 0.035
          zoom: 0.16
          warp: 0.012
          texture: 0.1
          mix: 0.4
          mix_sharpness: 100.0
          fill: 0.5
          backdrop: 0.0
          camera: 0.0
          new_view: 0.5
        root: labels/wide
        sides: 3.4
        field: 3.4
        lights: 8
        backdrops: envmaps
  ema: 0.99
  clip: 1.0
stages:
- name: '1'
  optimizer:
    schedule: constant
  train:
    steps: 3000
  model:
    encoder:
      hard_cases: false
- name: '2'
eval:
  splits:
  - val
  - test
  metrics:
    l1:
      type: l1
      layer: image
      target: null
      weight: 1.0
      sources: null
    l2:
      type: l2
      layer: image
      target: null
      weight: 1.0
      sources: null
    dssim:
      type: dssim
      layer: image
      target: null
      weight: 1.0
      sources: null
    ms_dssim:
      type: ms_dssim
      layer: image
      target: null
      weight: 1.0
      sources: null
    psnr:
      type: psnr
      layer: image
      target: null
      weight: 1.0
      sources: null
    normal_error:
      type: angular_error
      layer: normals
      target: null
      weight: 1.0
      sources: null
    seen:
      type: seen_error
      layer: image
      target: null
      weight: 1.0
      sources: null
      structure: 1.0
  max_pairs: 128
  mask: mask
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
  pictures: null
  artifact: false
