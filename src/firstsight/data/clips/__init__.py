"""Clips, and DICOM files of several frames, as a few of their frames."""
