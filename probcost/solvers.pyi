from .gp.solvers import *  # noqa: F403
