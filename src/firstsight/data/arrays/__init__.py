"""Images and vectors that come as arrays: in memory, .npz, CIFAR and IDX."""
