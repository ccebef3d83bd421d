"""opgate counts a kernel only when it is proven. This file is lent to workers, so it imports nothing."""
