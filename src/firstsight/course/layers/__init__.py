"""The layers of a neural network, each with its forward and backward pass, and small networks."""
