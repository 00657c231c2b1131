from .base import Solver as Solver
from .exact import Exact as Exact
from .full_scale import FullScale as FullScale
from .inducing import Inducing as Inducing
from .neighbors import Neighbors as Neighbors
from .state_space import StateSpace as StateSpace
