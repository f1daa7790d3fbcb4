// The list of runs.
import {
  api,
  badge,
  checkTag,
  count,
  duration,
  empty,
  h,
  launchedBy,
  poll,
  relativeTime,
  render,
  table,
} from './common.js';

function hostCounts({ host_counts: { all, changed, failed } }) {
  return (
    all > 0 &&
    [count(all, 'host'), changed && `${changed} changed`, failed && `${failed} failed`]
      .filter(Boolean)
      .join(', ')
  );
}

export function runsPage(main, { jobs }) {
  document.title = 'Runs · muster';
  const query = new URLSearchParams(location.search);
  const filterSelect = (label, name, options) =>
    h(
      'select',
      {
        'aria-label': label,
        onchange: ({ target: { value } }) => {
          if (value) query.set(name, value);
          else query.delete(name);
          query.delete('page');
          history.replaceState(null, '', `?${query}`);
          refresh();
        },
      },
      options.map(([value, text]) =>
        h('option', { value, selected: query.get(name) === `${value}` }, text),
      ),
    );
  const list = h('div.card');
  const pager = h('div.bar');
  const row = (run) => [
    [
      h('a', { href: `/runs/${run.id}` }, `${run.name} #${run.id}`),
      checkTag(run),
      run.limit && h('small', null, `limit ${run.limit}`),
    ],
    [badge(run.status), h('small', null, hostCounts(run))],
    relativeTime(run.started),
    run.started ? duration(run.elapsed) : '–',
    launchedBy(run),
  ];
  const refresh = async () => {
    const page = await api(`/api/v2/jobs/?order_by=-id&${query}`);
    const link = (path, text) =>
      path &&
      h('a', { href: path.replace('/api/v2/jobs/', '/runs').replace('order_by=-id&', '') }, text);
    render(
      list,
      page.count
        ? table(['Run', 'Result', 'Started', 'Took', 'Started by'], page.results.map(row))
        : empty('There are no such runs.'),
    );
    render(
      pager,
      h('span.quiet', null, count(page.count, 'run')),
      h('span.end'),
      link(page.previous, '← Newer'),
      link(page.next, 'Older →'),
    );
  };
  const statuses = ['running', 'pending', 'waiting', 'successful', 'failed', 'error', 'canceled'];
  main.replaceChildren(
    h(
      'div.bar',
      null,
      h('h1', null, 'Runs'),
      h('span.end'),
      filterSelect('Job', 'job_template', [
        ['', 'All jobs'],
        ...jobs.map((job) => [job.id, job.name]),
      ]),
      filterSelect('Result', 'status', [
        ['', 'Any result'],
        ...statuses.map((status) => [status, status]),
      ]),
    ),
    list,
    pager,
  );
  poll(refresh, 2);
}
