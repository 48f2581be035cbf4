"""Builds `head.npz` from the MakeHuman data in the wheel of anny: `python -m relightlab_heads.bake WHEEL`."""
