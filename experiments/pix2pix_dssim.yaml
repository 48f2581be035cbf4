# pix2pix (Isola et al. 2017), given the photo and both lights. The original weighs its two losses 100 to 1.
extends: base.yaml
method: pix2pix
model:
  renderer: {type: pix2pix}
losses:
  image: {type: "${vars.loss}", layer: image, weight: 1.0}
  gan: {type: patch_gan, weight: 0.01}
