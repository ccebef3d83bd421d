"""An example accelerator over host memory. This file is lent to workers, so it imports nothing."""
