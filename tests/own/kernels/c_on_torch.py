import torch
from in_c import FAULTS, entry, kernel

OPS = [entry(f"c_{fault}", kernel(torch, fault)) for fault in FAULTS]
OPS.append(entry("c_ignores_strides", kernel(torch, "right", dense=False)))
