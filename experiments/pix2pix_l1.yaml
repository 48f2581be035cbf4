extends: pix2pix_dssim.yaml
vars: {loss: l1}
