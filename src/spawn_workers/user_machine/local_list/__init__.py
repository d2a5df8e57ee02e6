"""Reads a job's list from files, standard input or a dataset of `apify run`."""
