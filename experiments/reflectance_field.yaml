# The neural face reflectance field (Mallikarjun B R et al. 2021): first the geometry, then the reflectance on it.
extends: base.yaml
method: reflectance field
vars: {loss: l1}
data:
  rig: 8x150
  subjects: 1600
  views: 2
  lights: 12
  size: 64
  background: 0.0
  # Landmarks and head parameters cannot follow flips or warps.
  augment: {flip_horizontal: 0.0, warp: 0.0, mix: 0.3}
model:
  encoder: {type: head_geometry, frozen: true}
  renderer: {type: uv_unet}
  source_light: false
losses:
  image: {type: "${vars.loss}", weight: 1.0}
  imagenet: {type: vgg_features, weight: 0.05}
  light: {type: light_features, weight: 0.03}
train: {mask: face_mask, select: si_mse}
eval:
  mask: face_mask
  max_pairs: 640
  metrics:
    si_mse: {type: si_mse}
    si_mse_new_pose: {type: si_mse_new_pose}
    vertex_error_mm: {type: vertex_error_mm}
stages:
  - name: geometry
    model:
      encoder: {frozen: false, unwrap: false}
      renderer: {type: copy_input}  # no loss of this stage looks at the image
    losses:
      image: null
      imagenet: null
      light: null
      landmarks: {type: landmarks, weight: 0.7}
      parameters: {type: head_parameters, weight: 1.0}
    train: {select: vertex_error_mm}
  - name: reflectance
presets:
  quick:
    train: {steps: 1500, validations: 3}
    stages:
      geometry:
        optimizer: {lr: 0.015}
        train: {steps: 3500, batch_size: 16}
  smoke:
    data: {subjects: 4, lights: 8}
  paper:
    data:
      subjects: 350
      views: 4
      lights: 30
      size: 256
      augment: {flip_horizontal: 0.0, flip_vertical: 0.0}
    eval: {max_pairs: null}
  highres:
    data: {size: 512}
