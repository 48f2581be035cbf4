"""Assembling the parts."""

from relightlab.model.model import Angles, Model

__all__ = ["Angles", "Model"]
