from .improvement import log_expected_improvement as log_expected_improvement
from .recommendation import recommend as recommend
from .sampler import GPSampler as GPSampler
from .study_model import parameter_table as parameter_table
from .study_model import surrogate as surrogate
