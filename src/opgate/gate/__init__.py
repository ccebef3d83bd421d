"""The verdict. It reads only files, so it needs no device and no framework."""
