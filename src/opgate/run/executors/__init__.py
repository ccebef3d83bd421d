"""Where jobs run: on this host, or on a Dask cluster."""
