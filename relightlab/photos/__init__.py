"""Using a trained run on photos and videos."""
