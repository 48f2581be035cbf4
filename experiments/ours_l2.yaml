extends: ours_dssim.yaml
vars: {loss: l2}
