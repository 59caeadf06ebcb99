"""Tuning a backbone's last blocks, where frozen features stop short. Training needs PyTorch."""
