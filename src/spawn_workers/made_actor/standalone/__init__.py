"""A run that no job drives: it reads its own list, retries, follows links and writes plain rows."""
