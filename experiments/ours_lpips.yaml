extends: ours_dssim.yaml
vars: {loss: lpips}
