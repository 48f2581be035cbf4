# On a CPU, LPIPS is affordable on the final image only; the other layers take L1.
extends: ours_dssim.yaml
vars: {loss: lpips, layer_loss: l1}
presets:
  paper:
    vars: {layer_loss: lpips}
