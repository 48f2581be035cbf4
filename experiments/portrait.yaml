# A model for ordinary photos: mixed light that it is not told, a background, and a camera's processing.

extends: ours_plus.yaml
model: {source_light: false}

# The data. Only training inputs change; scores are still taken on OLAT pairs.
data:
  augment:
    mix: 0.8
    fill: 0.7
    backdrop: 0.8
    camera: 0.8
    # A face detector frames less exactly than a stage, and real skin has more marks.
    shift: 0.05
    zoom: 0.12
    texture: 0.15
