"""The processes, programs and signals of this machine."""
