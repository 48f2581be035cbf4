# Ours plus, tuned to train in less time.
extends: ours_plus_base.yaml
model:
  encoder: {pointwise: true}
optimizer: {weight_decay: 0.1}
train: {ema: 0.98, validations: 3}
presets:
  quick:
    train: {steps: 800}
