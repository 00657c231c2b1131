"""Numbers that several packages need."""

import math
import sys

EPSILON = sys.float_info.epsilon
SMALLEST = sys.float_info.min  # the least positive float that has all its digits
LOG_2PI = math.log(2 * math.pi)
