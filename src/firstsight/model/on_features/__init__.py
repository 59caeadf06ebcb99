"""The usual kind of model: features, a transform, a head and a calibration."""
