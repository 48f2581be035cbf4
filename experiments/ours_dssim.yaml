# Physics-guided relighting (Nestmeyer et al. 2020), with DSSIM on every layer.
extends: base.yaml
method: ours
model:
  encoder: {type: grouped_unet}
  renderer: {type: lambertian}
  refiner: {type: residual_visibility}
  source_light: true
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
  albedo: {type: "${vars.loss}", layer: albedo, weight: 0.2}
  normals: {type: "${vars.loss}", layer: normals, weight: 0.2}
  shading: {type: "${vars.loss}", layer: shading, weight: 0.05}
  diffuse: {type: "${vars.loss}", layer: diffuse, weight: 0.05}
  visibility: {type: "${vars.loss}", layer: visibility, weight: 0.05}
  residual: {type: "${vars.loss}", layer: residual, weight: 0.05}
presets:
  paper:
    losses:
      gan: {type: patch_gan, weight: 0.01}
