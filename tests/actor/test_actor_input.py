from spawn_workers.actor.own_run import as_status
from spawn_workers.actor.webhook import asks_for_clean_up
from spawn_workers.ranges.reporting.redo import shown_input
from spawn_workers.settings import Settings


def test_the_input_for_a_redo_keeps_the_job_and_loses_the_secrets():
    given = {
        'inputFile': 'https://me:s3cret@lists.test/a.csv?page=2&access_token=s3cret#top',
        'workerActorId': 'me/worker',
        'workerCount': 2,
        'maxRetries': 3,
        'outputMode': 'shared',
        'secretWorkerInput': {'login': 's3cret'},
        'token': 's3cret',
        'tokn': 's3cret',
        'workerOptions': {'memory': 512, 'token': 's3cret', 'tokn': 's3cret', 'webhooks': [{'requestUrl': 's3cret'}]},
        'workerInput': {
            'author': 'me@shop.test',
            'maxTokens': 5,
            'initialCookies': [{'value': 's3cret'}],
            'logins': [{'Password': 's3cret', 'note': 'use apify_api_s3cret'}],
        },
    }
    assert shown_input(Settings.parse(given)) == {
        'inputFile': 'https://***@lists.test/a.csv?page=2&access_token=***#top',
        'workerActorId': 'me/worker',
        'maxRetries': 3,
        'outputMode': 'shared',
        'secretWorkerInput': {'login': '***'},
        'workerOptions': {'memoryMbytes': 512},
        'workerInput': {
            'author': 'me@shop.test',
            'maxTokens': 5,
            'initialCookies': '***',
            'logins': [{'Password': '***', 'note': 'use ***'}],
        },
    }


def test_a_job_that_was_typed_over_the_input_of_a_clean_up_is_a_job():
    clean_up = {'abortWorkersOf': {'runId': 'run'}, 'workerCount': 2}
    assert asks_for_clean_up(clean_up)
    assert not asks_for_clean_up(clean_up | {'workerTaskId': 'me/task'})


def test_a_status_message_keeps_its_beginning_within_500_characters():
    assert as_status('x' * 500) == 'x' * 500
    long = as_status('Incomplete: ' + 'x' * 900)
    assert (len(long), long.startswith('Incomplete: x'), long.endswith('in the log)')) == (500, True, True)
