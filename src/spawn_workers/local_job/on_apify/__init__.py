"""`--on-apify`: makes an Actor of a function on this machine, and builds it for a job on ranges."""
