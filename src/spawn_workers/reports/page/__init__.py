"""`REPORT`: the whole job on one page, which needs no network and is complete without its script."""

from .document import job_page, plain_page

__all__ = ['job_page', 'plain_page']
