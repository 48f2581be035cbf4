# The model is not told the input's light.
extends: pix2pix_dssim.yaml
model: {source_light: false}
