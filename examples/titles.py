import re
from urllib.request import urlopen


def scrape(url):
    with urlopen(url, timeout=30) as page:
        return {'title': re.search('<title>(.*?)</title>', page.read().decode())[1]}
