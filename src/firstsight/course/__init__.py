"""The lecture's methods in plain NumPy, under the names that its assignment uses. Made to be read.

X is (N, D), y is (N,) with labels from 0 to C - 1, and W is (D, C). A linear classifier has no
separate bias: append a column of ones to X. The fast estimators are tested against this code.
"""

from firstsight.course.checking.layers import check_layer
from firstsight.course.checking.losses import check
from firstsight.course.classifiers import LinearSVM, Softmax
from firstsight.course.data import load_CIFAR10
from firstsight.course.gradients import eval_numerical_gradient, grad_check_sparse
from firstsight.course.layers.batchnorm import batchnorm_backward, batchnorm_forward
from firstsight.course.layers.dropout import (
    dropout_backward,
    dropout_forward,
    stochastic_depth_backward,
    stochastic_depth_forward,
)
from firstsight.course.layers.networks import ResidualNet, TwoLayerNet
from firstsight.course.layers.pooling import (
    fractional_max_pool_backward,
    fractional_max_pool_forward,
)
from firstsight.course.losses import (
    L_i,
    L_i_vectorized,
    softmax_loss_naive,
    softmax_loss_vectorized,
    svm_loss_naive,
    svm_loss_vectorized,
)
from firstsight.course.neighbors import KNearestNeighbor, NearestNeighbor
from firstsight.course.penalties import elastic_net_penalty, l1_penalty, l2_penalty

__all__ = [
    "KNearestNeighbor",
    "L_i",
    "L_i_vectorized",
    "LinearSVM",
    "NearestNeighbor",
    "ResidualNet",
    "Softmax",
    "TwoLayerNet",
    "batchnorm_backward",
    "batchnorm_forward",
    "check",
    "check_layer",
    "dropout_backward",
    "dropout_forward",
    "elastic_net_penalty",
    "eval_numerical_gradient",
    "fractional_max_pool_backward",
    "fractional_max_pool_forward",
    "grad_check_sparse",
    "l1_penalty",
    "l2_penalty",
    "load_CIFAR10",
    "softmax_loss_naive",
    "softmax_loss_vectorized",
    "stochastic_depth_backward",
    "stochastic_depth_forward",
    "svm_loss_naive",
    "svm_loss_vectorized",
]
