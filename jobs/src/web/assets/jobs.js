// The list of jobs.
import {
  api,
  badge,
  checkTag,
  count,
  empty,
  h,
  notify,
  poll,
  relativeTime,
  render,
  table,
} from './common.js';
import { onSingleClick } from './dialog.js';
import { openLaunchDialog } from './launch.js';

const HEADINGS = ['Job', 'Last run', 'Next run', 'History', ''];

export function jobsPage(main, session) {
  document.title = 'Jobs · muster';
  const query = new URLSearchParams(location.search);
  const list = h('div.side');
  const refresh = async () => {
    const asked = `${query}`;
    const overview = await api(`/ui/jobs?${asked}`);
    // A slow reply must not replace that of a later search.
    if (asked !== `${query}`) return;
    const nothing = query.get('search') ? 'No job matches.' : 'There are no jobs.';
    const rows = overview.jobs.map((job) => jobRow(job, session));
    render(
      list,
      overview.fault && fileError(overview.fault),
      h('div.card', null, rows.length ? table(HEADINGS, rows) : empty(nothing)),
      pager(overview, query),
    );
  };
  const oninput = ({ target }) => {
    query.set('search', target.value);
    query.delete('page');
    history.replaceState(null, '', `?${query}`);
    refresh().catch((error) => notify(error.message));
  };
  const search = h('input.end', {
    type: 'search',
    placeholder: 'Search',
    'aria-label': 'Search the jobs',
    value: query.get('search'),
    oninput,
  });
  main.replaceChildren(h('div.bar', null, h('h1', null, 'Jobs'), search), list);
  poll(refresh, 2);
}

const fileError = (error) =>
  h(
    'p.notice',
    null,
    `The jobs file has an error, so these are the jobs from before it was edited.\n${error}`,
  );

function pager({ count: jobCount, page, pages }, query) {
  const link = (number, text) => {
    const target = new URLSearchParams(query);
    target.set('page', number);
    return h('a', { href: `/?${target}` }, text);
  };
  return h(
    'div.bar',
    null,
    h('span.quiet', null, count(jobCount, 'job'), pages > 1 && `, page ${page} of ${pages}`),
    h('span.end'),
    page > 1 && link(page - 1, '← Previous'),
    page < pages && link(page + 1, 'Next →'),
  );
}

function jobRow(job, session) {
  const { last, schedule } = job;
  const scheduleText = schedule && `${schedule.cron || 'rrule'} · ${schedule.timezone}`;
  return [
    [
      h('a', { href: `/runs?job_template=${job.id}` }, job.name),
      job.needs_approval && [' ', h('span.tag', null, 'needs approval')],
      h('small', null, job.description || `${job.command} ${job.playbook}`),
    ],
    last
      ? [
          h('a', { href: `/runs/${last.id}` }, badge(last.status)),
          checkTag(last),
          h('small', null, relativeTime(last.finished ?? last.created)),
        ]
      : h('span.quiet', null, 'Never run'),
    [
      relativeTime(job.next_job_run),
      schedule && h('small', { title: schedule.rrule }, scheduleText),
    ],
    last && recentRuns(job.summary_fields.recent_jobs),
    session.may_launch && launchButtons(job),
  ];
}

function recentRuns(runs) {
  const link = ({ id, status }) =>
    h(`a.${status}`, { href: `/runs/${id}`, title: `Run ${id}: ${status}`, tabindex: -1 });
  return h('div.history', { 'aria-hidden': true }, runs.toReversed().map(link));
}

function launchButtons(job) {
  const button = (tag, text) => {
    const onclick = onSingleClick(() => openLaunchDialog(job.url, text === 'Check'));
    return h(tag, { onclick, 'aria-label': `${text} ${job.name}` }, text);
  };
  return h(
    'div.bar',
    null,
    button('button', 'Check'),
    job.job_type === 'run' && button('button.primary', 'Launch'),
  );
}
