"""For `opgate compare`, judges each graph of `torch.compile` as one call, against its eager form."""
