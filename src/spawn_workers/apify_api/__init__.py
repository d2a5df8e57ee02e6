"""The Apify API: the client, datasets, runs, the account and other Actors' schemas."""
