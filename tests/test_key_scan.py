"""The scan finds keys as people write them, and lets ordinary scraper code through."""

import pytest
from support.manual import ROOT

from spawn_workers.local_job.actor_folder.key_scan import lines_with_keys

KEYS = ('3f9a1c07be5d42a8b6e0d91c77f4a2e5', 'Zq4Tn8vLx2Wm7RkPb3Yh9Gd', '0b9e6c1a-52d4-4f7e-9a31-c8d27e5f6b40')
WITH_KEY = [
    'API_KEY = "%s"',
    'API_KEY: Final[str] = "%s"',
    'KEY = "%s"',
    'SCRAPER_KEY_2 = "%s"',
    'API_KEYS = ["%s"]',
    'self.accessToken = "%s"',
    'HEADERS = {"Authorization": "Bearer %s"}',
    'HEADERS = {"Authorization": "Bearer " + "%s"}',
    'headers["X-Api-Key"] = "%s"',
    'request.add_header("x-auth-token", "%s")',
    'HEADERS = {"Cookie": "lang=en; sessionid=%s; a=1"}',
    'API = "https://api.shop.test/?api_key=%s&url="',
    'get(f"https://api.shop.test/?url={url}&token=%s")',
    'KEY = os.environ.get("API_KEY", "%s")',
    'KEY = os.getenv("SHOP_TOKEN", default="%s")',
    'KEY = os.getenv("SHOP_TOKEN") or "%s"',
    'key = context.params.get("key", "%s")',
    'def fetch(url, token="%s"): pass',
    'client = Client(api_key="%s")',
    '# old_secret = "%s"',
]
WITH_OTHER_SECRET = [
    'PASSWORD = "hunter2!"',
    'DB_PASS = "sunshine"',
    'data = {"user": "me", "password": "Tr0ub4dor"}',
    'page.fill("#password", "hunter2!")',
    'get(url, auth=("me", "sunshine"))',
    'auth = HTTPBasicAuth("me", "hunter22")',
    'PROXY = "http://me:hunter22@proxy.test:8000"',
    'client = ApifyClient("apify_api_' + 'a1B2' * 9 + '")',
    'client = OpenAI("sk-proj-' + 'a1B2' * 9 + '")',
    'connect("AKIA' + 'Q7' * 8 + '")',
    'PEM = """-----BEGIN RSA ' + 'PRIVATE KEY-----',
]
ORDINARY = [
    'API_KEY = os.environ["API_KEY"]',
    'API_KEY = os.getenv("API_KEY", "")',
    'API_KEY = "YOUR_API_KEY"',
    'PASSWORD = "<password>"',
    'headers = {"Authorization": f"Bearer {token}"}',
    'url = f"https://api.shop.test/?api_key={key}&url={url}"',
    'PROXY = f"http://{user}:{password}@proxy.test"',
    '"""A proxy such as http://user:pass@host:8000."""',
    'TOKEN_URL = "https://shop.test/oauth2/v1a2b3c4d5e6f7/token"',
    'token = page.css("input[name=csrf_token]::attr(value)").get()',
    'SELECTORS = {"password": "input[type=password]", "token": "#csrf"}',
    'page.fill("#password", context.params["password"])',
    'FIELDS = ["username", "password", "remember"]',
    'cache_key = "products_2024_page_1"',
    'QUERY = {"sha256Hash": "9c1185a5c5e9fc54612808977ee8f548b2258d31ecf4edb46db40b5132295c02"}',
    'SHEET_ID = "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms"',
    'AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/126.0.0.0 Safari/537.36"',
    'row = {"author": "Dostoevsky", "keywords": "APACHECONFIG", "ip": "8.8.8.8", "compass": "northern"}',
    'rows.sort(key=lambda row: row["price"])',
]


@pytest.mark.parametrize('line', [*(line % key for line in WITH_KEY for key in KEYS), *WITH_OTHER_SECRET])
def test_a_secret_is_found_unless_its_line_is_allowed(line):
    assert lines_with_keys('a.py', f'import os\n{line}\n') == [2]
    assert lines_with_keys('a.py', f'import os\n{line}  # pragma: allowlist secret\n') == []


def test_a_key_on_a_line_of_its_own_is_found():
    assert lines_with_keys('a.py', f'API_KEY = (\r\n    "{KEYS[0]}"\r\n)') == [2]


@pytest.mark.parametrize('line', ORDINARY)
def test_ordinary_code_passes(line):
    assert lines_with_keys('a.py', line) == []


def test_the_examples_pass():
    paths = list(ROOT.glob('examples/functions/*.py'))
    assert paths and not any(lines_with_keys(path.name, path.read_text()) for path in paths)
