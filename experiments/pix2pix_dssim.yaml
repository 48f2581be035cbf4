# pix2pix (Isola et al. 2017), given the photo and both lights.
extends: base.yaml
method: pix2pix
model:
  renderer: {type: pix2pix}
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
  gan: {type: patch_gan, weight: 0.01}  # the original's 100 to 1
presets:
  quick:
    optimizer: {lr: 0.005}
    losses:
      gan: {weight: 0.001}  # in a short training, more costs it accuracy
