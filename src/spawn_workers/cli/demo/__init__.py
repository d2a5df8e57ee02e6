"""A whole job on this machine, with nothing to set up."""
