# The model is not told the input's light.
extends: ours_dssim.yaml
model: {source_light: false}
