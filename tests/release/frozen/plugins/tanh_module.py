import numpy as np

from opgate.catalog import Op, sample, tensor

SAMPLES = [sample("wide", tensor(3, 40, low=-4, high=4)), sample("5d", tensor(1, 2, 1, 2, 3)).edge()]
OPS = [Op("tanh", np.tanh, SAMPLES, paddle="tanh", grad=True, pointwise=True)]
