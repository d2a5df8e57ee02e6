"""A made Actor asks an index only for the packages that came from one."""

import json
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

WHEEL = 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n'
VERSION = 'from importlib import metadata\nVERSION = metadata.version("shop-tools")\n'
COMMIT = '5c1e' * 10


def metadata_of(name, *requires):
    return f'Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n' + ''.join(
        f'Requires-Dist: {each}\n' for each in requires
    )


class Project:
    """A user's folder with a virtual environment."""

    def __init__(self, folder, cli):
        self.folder, self._cli = folder, cli
        venv.create(folder / '.venv', symlinks=True)
        self.site = folder / sysconfig.get_path('purelib', vars={'base': '.venv'})

    def install(self, name, files, *requires, direct_url=None, installer='pip'):
        """Leave what an installer leaves, for the kinds of source that need a network or a build."""
        info = f'{name.replace("-", "_")}-1.2.dist-info'
        files = files | {f'{info}/METADATA': metadata_of(name, *requires), f'{info}/INSTALLER': installer}
        files |= {f'{info}/direct_url.json': json.dumps(direct_url)} if direct_url else {}
        for path, text in (files | {f'{info}/RECORD': ''.join(f'{each},,\n' for each in files)}).items():
            (self.site / path).parent.mkdir(exist_ok=True)
            (self.site / path).write_text(text)

    def make(self, code):
        (self.folder / 'w.py').write_text(code)
        return self._cli('make-actor', 'w.py:f', 'actor', env={'VIRTUAL_ENV': str(self.folder / '.venv')})

    def requirements(self):
        *lines, last = (self.folder / 'actor/requirements.txt').read_text().splitlines()
        assert last.startswith('cryptography;')
        return lines

    def row(self):
        """What the Actor gives in a Python that has no installed packages."""
        records = self.folder / 'actor/storage/key_value_stores/default'
        records.mkdir(parents=True)
        (records / 'INPUT.json').write_text('{"startItems": ["a"]}')
        venv.create(self.folder / 'bare', symlinks=True)
        subprocess.run([self.folder / 'bare/bin/python', '-m', 'src'], cwd=self.folder / 'actor', check=True)
        return json.loads((self.folder / 'actor/storage/datasets/default/000000001.json').read_text())


@pytest.fixture
def project(tmp_path, cli):
    return Project(tmp_path, cli)


def test_a_package_from_a_path_is_copied_with_its_data_and_its_needs_are_pinned(project, tmp_path):
    files = {
        'shop_tools/__init__.py': VERSION,
        'shop_tools/rates.txt': '7',
        'shop_tools-1.2.dist-info/METADATA': metadata_of('shop-tools', 'helper>=1', 'unused; extra == "dev"'),
        'shop_tools-1.2.dist-info/WHEEL': WHEEL,
        'shop_tools-1.2.dist-info/RECORD': '',
    }
    with zipfile.ZipFile(wheel := tmp_path / 'shop_tools-1.2-py3-none-any.whl', 'w') as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    pip = sys.executable, '-m', 'pip', '--python', '.venv/bin/python', '--disable-pip-version-check'
    subprocess.run([*pip, 'install', '--no-index', '--no-deps', wheel], cwd=tmp_path, check=True)
    for name in ('helper', 'unused'):
        project.install(name, {f'{name}.py': ''})
    code = 'import shop_tools\ndef f(_): return {"v": shop_tools.VERSION, "rate": open("shop_tools/rates.txt").read()}'
    assert project.make(code).returncode == 0
    assert project.requirements() == ['helper==1.2']
    assert project.row() == {'input': 'a', 'v': '1.2', 'rate': '7'}


@pytest.mark.parametrize('is_legacy', [False, True])
def test_an_editable_package_is_copied_and_loses_its_old_pin(is_legacy, project, tmp_path):
    (source := tmp_path / 'checkout').mkdir()
    (source / 'tools.py').write_text(VERSION)
    if is_legacy:
        (project.site / 'easy-install.pth').write_text(str(source))
        (info := source / 'shop_tools.egg-info').mkdir()
        (info / 'PKG-INFO').write_text(metadata_of('shop-tools'))
        (info / 'SOURCES.txt').write_text('tools.py\n')
    else:
        editable = {'url': source.as_uri(), 'dir_info': {'editable': True}}
        project.install('shop-tools', {'shop_tools.pth': str(source)}, direct_url=editable)
    assert project.make(code := 'import tools\ndef f(_): return tools.VERSION').returncode == 0
    (tmp_path / 'actor/requirements.txt').write_text('Shop_Tools==1.2\nown\n')
    (tmp_path / 'requirements.txt').write_text('shop-tools\n')
    assert project.make(code).returncode == 0
    assert project.requirements() == ['own']
    assert project.row() == {'input': 'a', 'value': '1.2'}


def test_a_package_from_a_link_is_asked_for_there_even_if_only_another_needs_it(project):
    git = {'vcs_info': {'vcs': 'git', 'commit_id': COMMIT}}
    project.install('public', {'public.py': ''}, 'fork', 'plain')
    project.install('plain', {'plain.py': ''})
    project.install(
        'fork', {'fork.py': ''}, direct_url={'url': 'https://me@git.test/a.git', 'subdirectory': 'py'} | git
    )
    project.install('wheel', {'wheel.py': ''}, direct_url={'url': 'https://files.test/w.whl', 'archive_info': {}})
    project.install('private', {'private.py': ''}, direct_url={'url': 'ssh://git@git.test/b.git'} | git)
    project.install('forged', {'forged.py': ''}, direct_url={'url': 'file:///work', 'dir_info': {}}, installer='conda')
    assert project.make('import forged, private, public, wheel\ndef f(_): pass').returncode == 0
    assert project.requirements() == [
        'forged==1.2',
        f'fork @ git+https://git.test/a.git@{COMMIT}#subdirectory=py',
        'public==1.2',
        'wheel @ https://files.test/w.whl',
    ]
    assert (project.folder / 'actor/function/private.py').exists()


def test_a_package_from_a_path_that_cannot_be_copied_is_refused(project):
    local = {'url': 'file:///work', 'dir_info': {}}
    project.install('fast', {'fast/__init__.py': '', 'fast/_core.so': ''}, direct_url=local)
    project.install('public', {'public.py': ''}, 'fast')
    assert 'fast was installed from a path and has compiled code' in project.make('import fast\nf = str').stderr
    assert 'public needs fast, which you have installed from a path' in project.make('import public\nf = str').stderr
    assert not (project.folder / 'actor').exists()
