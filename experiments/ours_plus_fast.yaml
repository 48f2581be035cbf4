# Ours plus in less time, for a slightly worse score.
extends: ours_plus.yaml
method: "ours plus, fast"
model:
  encoder: {pointwise: true}
optimizer: {weight_decay: 0.1}
train: {ema: 0.98}
presets:
  quick:
    train: {steps: 800, validations: 3}
