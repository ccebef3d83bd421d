"""Records a workload's kernel calls, inside the workload's own process."""
