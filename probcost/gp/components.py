"""The terms of a sum of kernels, predicted one by one."""


class Additive:
    pass
