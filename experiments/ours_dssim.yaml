# Physics-guided relighting (Nestmeyer et al. 2020), with DSSIM on every layer.
extends: base.yaml
method: ours
vars:
  layer_loss: ${vars.loss}
model:
  encoder: {type: grouped_unet}
  renderer: {type: lambertian}
  refiner: {type: residual_visibility}
  source_light: true
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
  albedo: {type: "${vars.layer_loss}", layer: albedo, weight: 0.5}
  normals: {type: "${vars.layer_loss}", layer: normals, weight: 0.5}
  shading: {type: "${vars.layer_loss}", layer: shading, weight: 0.2}
  diffuse: {type: "${vars.layer_loss}", layer: diffuse, weight: 0.2}
  visibility: {type: "${vars.layer_loss}", layer: visibility, weight: 0.2}
  residual: {type: "${vars.layer_loss}", layer: residual, weight: 0.2}
presets:
  paper:
    losses:
      gan: {type: patch_gan, weight: 0.01}
