"""The names of the root element, by which opgate knows the JUnit files that it wrote."""

SESSION_ROOT = "opgate session"
MERGED_ROOT = "opgate merge"
GATED_ROOT = "opgate gate"
OWN_ROOTS = (SESSION_ROOT, MERGED_ROOT, GATED_ROOT)
