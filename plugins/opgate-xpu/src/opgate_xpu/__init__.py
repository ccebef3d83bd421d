"""The Kunlunxin XPU backend. This file is lent to workers, so it imports nothing."""
