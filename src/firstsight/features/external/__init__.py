"""Backbones that another library defines: a user's .onnx file, or a timm model."""
