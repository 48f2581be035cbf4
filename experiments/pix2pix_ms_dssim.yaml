extends: pix2pix_dssim.yaml
vars: {loss: ms_dssim}
