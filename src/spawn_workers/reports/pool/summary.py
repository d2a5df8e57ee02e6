"""`SUMMARY`, its warnings, and the status message."""

from collections import Counter

from ... import clock
from ...apify_api.runs import Json
from ...environment import Progress, usable_cores
from ...words import count_of, duration
from .. import sentences
from ..masking import mask_text
from ..memory import Sizing, job_findings
from ..records import Cost, ItemCounts, RunCounts, Status, Summary, Times, WorkerName
from ..worker_count import Load, worker_count_advice
from .failures import broken_by
from .view import View

SIZING = Sizing(is_pool=True)


def summary(view: View) -> Summary:
    facts, statuses = view.facts, Counter(run.status for run in view.runs)
    done, failed, running = map(facts.count, ('done', 'failed', 'running'))
    status, message = _verdict(view) if view.is_final else ('RUNNING', progress(view).message)
    ended_by = view.stop.reason if view.stop else 'totalItems' if view.is_full else None
    return Summary(
        status=status,
        message=message,
        is_complete=_is_complete(view) if view.is_final else None,
        stopped_by=ended_by if view.is_final else None,
        items=ItemCounts(total=facts.total, done=done, failed=failed, running=running, waiting=facts.count('waiting')),
        items_finished=done,
        match_field=view.settings.named_match_field,
        items_without_rows=failed,
        items_skipped=facts.count('done_earlier'),
        items_found=facts.total - facts.listed_items,
        links_not_followed=facts.count('limit'),
        rows=facts.rows,
        rows_per_item=round(facts.rows / done, 3) if done else None,
        duplicate_rows=facts.duplicate_rows,
        rejected_rows=facts.rejected_rows,
        fields=view.field_shares,
        duplicates=facts.count('duplicate'),
        skipped_rows=facts.skipped_rows,
        worker=WorkerName(name=view.worker_name, build=''),
        runs=RunCounts(started=len(view.runs), **{status.lower(): count for status, count in statuses.items()}),
        time=Times(
            started_at=clock.iso(facts.began_at + view.slept_secs),
            finished_at=clock.iso(view.now + view.slept_secs) if view.is_final else None,
            secs=round(view.now - facts.began_at, 1),
        ),
        cost=Cost(usd=0, runs_of_unknown_cost=0, discarded_usd=0, projected_usd=None, max_usd=None, compute_units=0),
        memory=_memory(view),
        worker_error=broken.error.reason if (broken := broken_by(view)) else None,
        worker_count_advice=worker_count_advice(_load(view)),
        warnings=list(warnings(view).values()),
    )


def progress(view: View) -> Progress:
    facts, workers = view.facts, sum(run.status == 'RUNNING' for run in view.runs)
    done, failed = facts.count('done'), facts.count('failed')
    parts = [f'{done:,} of {count_of(facts.total, "item")} done{" and the list is growing" * view.is_growing}']
    parts += [f'{retries:,} to be tried again'] if (retries := count_retries(view)) else []
    parts += [f'{failed:,} failed'] if failed else []
    parts.append(f'{count_of(workers, "worker")} {"stopping" if view.stop else "running"}')
    if not (view.stop or view.delay) and (view.secs_left or 0) >= sentences.SECS_LEFT_LEAST:
        parts.append(f'{"at least" if view.is_growing else "about"} {duration(view.secs_left or 0)} left')
    message = f'{", ".join(parts)}. {view.delay}'.rstrip()
    if view.causes:
        lead = 'The worker fails on everything so far' if broken_by(view) else 'Main cause'
        message += sentences.about_cause(lead, view.causes[0].cause)
    return Progress(done + failed, facts.total, mask_text(view.redact(message)), failed)


def count_retries(view: View) -> int:
    return sum(each.size - each.failed for each in view.causes)


def warnings(view: View) -> dict[str, str]:
    """Return the job's warnings, by topic."""
    facts, settings = view.facts, view.settings
    found = [*facts.warnings.items(), *_about_memory(view)]
    found += sentences.about_skipped(view.missing.skipped_rows, facts.skipped_rows)
    is_crawl = facts.is_crawl or settings.max_depth is not None or settings.max_total_items
    if is_crawl and facts.done_field and facts.count('done_earlier'):
        found.append(sentences.about_unseen_links())
    place = view.display.rejected_rows_place or ''
    found += sentences.about_fields(view.rows.fields, facts.rejected_rows, place, view.redact)
    if (
        view.is_final
        and facts.count('done')
        and not (facts.rows or facts.duplicate_rows or facts.count('done_earlier'))
    ):
        found.append(('rows', sentences.NO_ROW_AT_ALL))
    return {topic: mask_text(view.redact(text)) for topic, text in found}


def _about_memory(view: View) -> sentences.Warnings:
    if view.finding.verdict == 'leak':
        findings = _memory(view)
        yield 'leak', f'Memory leak: {findings["advice"] or findings["reason"]}'
    elif replaced := [run.items for run in view.runs if run.was_replaced]:
        yield sentences.about_short_lives(min(replaced))
    elif killed := sum(run.is_out_of_memory for run in view.runs):
        yield sentences.about_memory_kills(killed)


def _memory(view: View) -> Json:
    return job_findings(view.run_records, view.finding, SIZING)


def _is_complete(view: View) -> bool:
    return view.facts.count('done') == view.facts.total and not view.is_full


def _verdict(view: View) -> tuple[Status, str]:
    """Return the job's status, and a message that begins with whether its result is complete."""
    facts, (status, how) = view.facts, _ending(view)
    failed, skipped = facts.count('failed'), facts.count('done_earlier')
    lead = ('Complete' if _is_complete(view) else 'Incomplete') if view.has_result else 'No rows'
    tally = f'{facts.count("done"):,} of {count_of(facts.total, "item")} done' + (f', {failed:,} failed' * bool(failed))
    earlier = f' {count_of(skipped, "item")} had rows already.' if skipped else ''
    links = sentences.about_links(
        found=facts.total - facts.listed_items,
        unusable=facts.skipped_links,
        left_out=facts.count('limit'),
        is_full=view.is_full,
    )
    return status, f'{lead}: {tally if facts.total else "nothing was left to run"}.{earlier}{links} {how}'


def _ending(view: View) -> tuple[Status, str]:
    """Return the job's status, and a sentence on how it ended."""
    facts, settings = view.facts, view.settings
    if view.stop:
        return 'ABORTED' if view.stop.reason == 'user' else 'FAILED', view.redact(view.stop.message)
    if view.causes and not view.has_result:
        commonest = '; '.join(each.sentence for each in view.missing.causes(3))
        return (
            'FAILED',
            f'No item gave a row, because each failed: {view.causes[0].error.reason.rstrip(".")} ({commonest}).',
        )
    tolerance = settings.tolerance.or_default(is_strict=settings.require_rows)
    rows, runs = count_of(facts.rows, 'row'), count_of(len(view.runs), 'run')
    result = f'{rows} in {duration(view.now - facts.began_at)} from {runs}.'
    return sentences.by_tolerance(tolerance, facts.count('failed'), facts.total + facts.count('done_earlier'), result)


def _load(view: View) -> Load:
    facts, settings = view.facts, view.settings
    return Load(
        secs=view.now - facts.began_at,
        is_working=view.has_result and not view.delay,
        items_total=facts.total,
        items_finished=facts.count('done', 'failed'),
        items_missing=sum(each.size for each in view.causes),
        is_done=not facts.count('waiting', 'running'),
        is_slowed=view.store.has_slowed_hosts(),
        hosts=view.hosts,
        run_secs=[run.secs for run in view.run_records],
        cpu_secs=sum(run.cpu_secs for run in view.runs),
        cores=usable_cores(),
        worker_count=settings.worker_count,
        rate=settings.max_requests_per_minute,
        rate_per_host=settings.max_requests_per_minute_per_host,
        has_other_limit=bool(settings.max_workers_per_host),
    )
