"""Serves the Apify API over HTTP: authentication, errors, and the routes for Actors, runs, the user and webhooks."""
