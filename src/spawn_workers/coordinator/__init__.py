"""Carries out the commands of the core through the Apify API."""
