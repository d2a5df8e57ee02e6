"""The Actor on Apify.

A small run has a sixteenth of a core, so that an import of a tenth of a second takes two. This package therefore does
without the SDK where it can, and imports a job's modules only when there is a job.
"""
