# A baseline in the manner of MoFA (Tewari et al. 2017): the geometry network without the true head parameters.
extends: field_geometry.yaml
method: MoFA-style
stages:
  geometry:
    losses:
      parameters: null
      photometric: {type: photometric, weight: 2.0}
      prior: {type: head_prior, weight: 0.002}
    train: {select: landmarks}
eval:
  metrics:
    landmarks: {type: landmarks}
