"""The Actor's Dockerfile, which the user may edit."""

import re

PYTHON_MINOR_MIN = 11
"""The pool needs Python 3.11, even if the function's own is older."""
_TEMPLATE = """FROM apify/actor-python:{python}

COPY --chown=myuser:myuser requirements.txt ./
RUN pip install --no-cache-dir -r requirements.txt

COPY --chown=myuser:myuser src ./src
COPY --chown=myuser:myuser function ./function

CMD ["python", "-m", "src"]
"""
_INSTALL_BROWSERS = """
# Each version of Playwright has its own browsers. This fetches nothing if the image has the right ones.
RUN python -m playwright install"""
_IMAGE_MINOR = re.compile(r'(?m)^(FROM +(?:apify/actor-)?python[\w-]*:3\.)(\d+)(?:\.\d+)?')


def dockerfile(old: str | None, python: str, *, needs_browsers: bool) -> str:
    """Return a new Dockerfile, or the old one with no more changes than the function needs."""
    text = _IMAGE_MINOR.sub(_recent_image, _TEMPLATE.format(python=python) if old is None else old)
    if needs_browsers:
        text = re.sub(r'(?m)^(FROM +apify/actor-python):', r'\1-playwright:', text)
        if 'playwright install' not in text:
            text = re.sub(r'(?m)^RUN .*-r requirements\.txt[^\\\n]*$', rf'\g<0>\n{_INSTALL_BROWSERS}', text, count=1)
    return text


def _recent_image(image: re.Match[str]) -> str:
    return image[0] if int(image[2]) >= PYTHON_MINOR_MIN else f'{image[1]}{PYTHON_MINOR_MIN}'
