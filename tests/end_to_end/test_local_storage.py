"""The Actor on this machine, as `apify run` starts it."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

from support.results import items, visits


def test_items_without_rows_get_a_dataset_and_skip_done_reads_the_output(quick_actor, tmp_path):
    urls, storage = items(0, 1, 2, 'dead'), tmp_path / 'storage'
    given = {'inputUrls': urls, 'workerActorId': str(quick_actor), 'outputDatasetId': 'results'}
    given |= {'outputMode': 'exactlyOnce', 'skipDone': True}
    for name, value in (('key_value_stores/default/INPUT', given), ('datasets/results/000000001', {'url': urls[0]})):
        (path := storage / f'{name}.json').parent.mkdir(parents=True)
        path.write_text(json.dumps(value))

    def urls_in(dataset):
        return sorted(json.loads(path.read_text())['url'] for path in (storage / 'datasets' / dataset).glob('0*.json'))

    subprocess.run([sys.executable, '-m', 'spawn_workers'], cwd=tmp_path, check=True, timeout=120)
    summary = json.loads((storage / 'key_value_stores/default/SUMMARY').read_text())
    assert (urls_in('results'), urls_in(summary['itemsWithoutRowsDatasetId'])) == (urls[:3], urls[3:])
    assert urls[0] not in visits(quick_actor)
    page = (storage / 'key_value_stores/default/REPORT').read_text()
    files = [Path(unquote(link.removeprefix('file://'))) for link in re.findall(r'<a [^>]*href="([^#"]+)', page)]
    assert {'.log', '.jsonl'} <= {file.suffix for file in files}
    assert [file for file in files if not file.exists()] == []
