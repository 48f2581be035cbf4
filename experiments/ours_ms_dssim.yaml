extends: ours_dssim.yaml
vars: {loss: ms_dssim}
