"""What a plugin implements, with Component and LayerSpec."""
