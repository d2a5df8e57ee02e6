"""Makes the files of a function's Actor, and checks on this machine that the function would load there."""

import hashlib
import hmac
import json
import logging
import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import SecretStr

from ...apify_api.redaction import redactor
from ...apify_api.runs import Json
from ...errors import JobError
from ...job_folder import replace_file
from ...made_actor.mask import MASKED_NAMES_VARIABLE
from ...pool.pool import check_without_context
from ...runner.schema import MARK_FIELD
from ...settings import Settings
from ...store.records import Facts
from ...wording.setting_names import setting
from ..actor_folder.writing import CODE_FOLDER, DEFINITION_FILE, SCHEMA_FILE, write_actor
from ..arguments import JobArguments
from ..tokens import HOW_TO_LOG_IN, api_token
from ..workers.runner_worker import RunnerWorker, named_function, names_function, with_setup
from .data_files import check_upload_size, find_data_files
from .variables import read_secrets, texts_to_mask, variables_as_on_apify, variables_left_behind

_PASSED_ON = ('proxyConfiguration', 'secretParams')
_NAME_CHARS_MAX = 40

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FunctionActor:
    """All that is uploaded for a function."""

    name: str
    tag: str
    """The build tag, which changes with any file or secret."""
    files: dict[str, bytes] = field(repr=False)
    secrets: dict[str, str] = field(repr=False)
    token: SecretStr
    takes_context: bool

    @property
    def definition(self) -> Json:
        """The content of `actor.json` with the input schema in place of its path, as a build has it."""
        return {**json.loads(self.files[DEFINITION_FILE]), 'input': json.loads(self.files[SCHEMA_FILE])}

    @property
    def variables(self) -> dict[str, str]:
        """The secrets, and their names, by which the Actor masks them in its log."""
        return self.secrets | {MASKED_NAMES_VARIABLE: ' '.join(self.secrets)} if self.secrets else {}

    @property
    def masked_texts(self) -> tuple[str, ...]:
        return texts_to_mask(self.secrets)

    def as_worker_of(self, settings: Settings) -> Settings:
        """Return the settings of a job whose worker is this Actor, which has the setup inside."""
        own = {key: value for key, value in settings.worker_input.items() if key in _PASSED_ON}
        if params := {key: value for key, value in settings.worker_input.items() if key not in own}:
            own['params'] = params  # So that one may have the name of an input field, such as `limit`.
        changes = {'worker_actor_id': f'~{self.name}', 'worker_input': own, 'setup': None, 'token': self.token}
        return settings.model_copy(update=changes)


async def make_function_actor(arguments: JobArguments, settings: Settings, scratch: Path) -> FunctionActor:
    """Return the Actor for a job's function. Nothing on Apify is changed."""
    reference, cwd = settings.worker_actor_id or '', arguments.cwd
    _check_settings(arguments, settings)
    worker = with_setup(named_function(reference, cwd), settings.setup, cwd)
    secrets, data = read_secrets(arguments.env_names), find_data_files(arguments, reference)
    if not (token := api_token(settings.other_token)):
        raise JobError(f'{setting("onApify")} needs a token: {HOW_TO_LOG_IN}.')
    folder = scratch / _actor_name(worker, cwd)
    try:
        files = await _write(reference, settings.setup, data, folder, cwd)
        takes_context = await _load_as_on_apify(worker, secrets, cwd)
    except JobError as error:
        raise JobError(redactor(*texts_to_mask(secrets))(str(error))) from None
    code = [content for name, content in files.items() if name.startswith(f'{CODE_FOLDER}/') and name.endswith('.py')]
    if names := ' '.join(variables_left_behind(code, secrets)):
        logger.warning(
            f'The code reads variables that are set here but not on Apify. {setting("env")} sends them: {names}'
        )
    if not takes_context:
        facts = Facts(began_at=0)
        check_without_context(facts, has_params=bool(settings.worker_input and not settings.setup))
        for warning in facts.warnings.values():
            logger.warning(warning)
    tag = _tag(files, secrets, token)
    files[DEFINITION_FILE] = json.dumps(json.loads(files[DEFINITION_FILE]) | {'buildTag': tag}, indent=2).encode()
    check_upload_size(files)
    return FunctionActor(folder.name, tag, files, secrets, SecretStr(token), takes_context)


def _check_settings(arguments: JobArguments, settings: Settings) -> None:
    flag = setting('onApify')
    for name, text in (('workerEach', arguments.each), ('workerCommand', arguments.command)):
        if text is not None:
            raise JobError(
                f'{flag} cannot upload the programs of {setting(name)}. '
                f'Give {setting("workerActorId")} a Python function, or drop {flag}.'
            )
    if settings.worker_task_id or not names_function(settings.worker_actor_id or ''):
        raise JobError(
            f'{flag} is for a function, such as scrape.py:scrape: drop it. '
            "An Actor or task runs on Apify without it, and an Actor's folder gets there with `apify push`."
        )
    conflicts = {
        'respectRobotsTxt': (settings.respect_robots_txt, 'A function on Apify does not read robots.txt'),
        'workerOptions.build': (settings.worker_options.build, 'The job runs the build of your current code'),
    }
    for name, (is_set, reason) in conflicts.items():
        if is_set:
            raise JobError(f'{reason}: drop {setting(name)} or {flag}.')


def _actor_name(worker: RunnerWorker, cwd: Path) -> str:
    """Return a name that is the same for each job of a function, and differs between projects."""
    words = re.sub('[^a-z0-9]+', '-', worker.name.replace('.py:', ':').lower())[-_NAME_CHARS_MAX:].strip('-')
    digest = hashlib.sha256(ascii([str(cwd.resolve()), worker.identity]).encode()).hexdigest()[:8]
    return '-'.join(filter(None, ['spawn-workers', words, digest]))


async def _write(reference: str, setup: str | None, data: dict[str, Path], folder: Path, cwd: Path) -> dict[str, bytes]:
    """Return the Actor's files. The data files are put in first, since `write_actor` imports its copy of the code."""
    given = {f'{CODE_FOLDER}/{name}': path.read_bytes() for name, path in data.items()}
    # `write_actor` refuses a folder with files, unless its input schema shows that `make-actor` wrote it.
    schema = {SCHEMA_FILE: json.dumps({'properties': {MARK_FIELD: {}}}).encode()}
    for name, content in (given | schema).items():
        replace_file(folder / name, content)
    try:
        written = await write_actor(reference, setup, folder, cwd=cwd)
    except JobError as error:
        cause, lacks_file, _ = str(error).partition('\nThe Actor is written.')
        fix = f'\nOnly its modules go to Apify. Name the data files that it reads in {setting("include")}.'
        raise JobError(cause + fix if lacks_file else cause) from None
    files = _files_to_push(folder)
    modules = {name: files[name] for name in (f'{CODE_FOLDER}/{each}' for each in written.modules)}
    return dict(sorted((files | given | modules).items()))


def _files_to_push(folder: Path) -> dict[str, bytes]:
    """Return the files that `.actorignore` asks for, and so none that the import has written, such as a log."""
    lines = (folder / '.actorignore').read_text(encoding='utf-8').splitlines()
    names = [re.sub(r'\\(.)', r'\1', line[2:]) for line in lines if line.startswith('!/') and '/**/' not in line]
    paths = [*map(folder.joinpath, names), *folder.glob('src/**/*.py')]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


async def _load_as_on_apify(worker: RunnerWorker, secrets: dict[str, str], cwd: Path) -> bool:
    """Check that the function loads without the variables that stay here, and return whether it takes a context."""
    try:
        return await worker.load(cwd, variables_as_on_apify(secrets))
    except JobError as error:
        raise JobError(
            f'{error}\nOn Apify the function has only the environment variables that {setting("env")} names. '
            'Name those that it needs.'
        ) from None


def _tag(files: dict[str, bytes], secrets: dict[str, str], token: str) -> str:
    """Return a digest that is keyed with the token, so that nobody who sees it can check a guess at a secret."""
    content = json.dumps([{name: hashlib.sha256(body).hexdigest() for name, body in files.items()}, secrets])
    return f'code-{hmac.new(token.encode(), content.encode(), "sha256").hexdigest()[:20]}'
