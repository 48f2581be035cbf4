# The virtual stage, and your own unlabelled photos under a cycle loss. Say where they are:
#   relightlab run cycle train.sources.wild.data.root=FOLDER
extends: ours_plus.yaml
method: ours plus with a cycle
data:
  augment: {mix: 0.5, backdrop: 0.8}  # the stage's inputs then look more like photos
model: {source_light: false}
train:
  sources:
    stage: {share: 2}
    wild: {share: 1, data: {type: photos}}
losses:
  image: {sources: [stage]}
  pixels: {sources: [stage]}
  albedo: {sources: [stage]}
  normals: {sources: [stage]}
  relief: {sources: [stage]}
  visibility: {sources: [stage]}
  # It waits until the first pass relights.
  cycle: {type: cycle, sources: [wild], weight: [[0, 0], [0.3, 1]]}
presets:
  quick:
    train: {batch_size: 12}
