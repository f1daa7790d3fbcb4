// The list of jobs, the dialog that launches one, and the list of runs.
import {
  api,
  badge,
  count,
  duration,
  empty,
  h,
  launchedBy,
  notify,
  poll,
  relativeTime,
  render,
  table,
} from './common.js';

const checkTag = (run) => run.job_type === 'check' && [' ', h('span.tag', null, 'check')];

function hostCounts({ host_counts: { all, changed, failed } }) {
  return (
    all > 0 &&
    [count(all, 'host'), changed && `${changed} changed`, failed && `${failed} failed`]
      .filter(Boolean)
      .join(', ')
  );
}

export function jobsPage(main) {
  document.title = 'Jobs · muster';
  poll(async () => {
    const { jobs, fault: fileError, read_only } = await api('/ui/jobs');
    const row = (job) => [
      [
        h('a', { href: `/runs?job_template=${job.id}` }, job.name),
        h('small', null, job.description || `${job.command} ${job.playbook}`),
      ],
      job.last
        ? [
            h('a', { href: `/runs/${job.last.id}` }, badge(job.last.status)),
            checkTag(job.last),
            h('small', null, relativeTime(job.last.finished ?? job.last.created)),
          ]
        : h('span.quiet', null, 'Never run'),
      [
        relativeTime(job.next_job_run),
        job.schedule &&
          h(
            'small',
            { title: job.schedule.rrule },
            `${job.schedule.cron || 'rrule'} · ${job.schedule.timezone}`,
          ),
      ],
      job.last &&
        h(
          'div.history',
          { 'aria-hidden': true },
          job.summary_fields.recent_jobs
            .toReversed()
            .map((run) =>
              h(`a.${run.status}`, {
                href: `/runs/${run.id}`,
                title: `Run ${run.id}: ${run.status}`,
                tabindex: -1,
              }),
            ),
        ),
      !read_only &&
        h(
          'div.bar',
          null,
          h(
            'button',
            { onclick: () => openLaunchDialog(job, true), 'aria-label': `Check ${job.name}` },
            'Check',
          ),
          job.job_type === 'run' &&
            h(
              'button.primary',
              { onclick: () => openLaunchDialog(job, false), 'aria-label': `Launch ${job.name}` },
              'Launch',
            ),
        ),
    ];
    render(
      main,
      h('h1', null, 'Jobs'),
      fileError &&
        h(
          'p.notice',
          null,
          'The jobs file has an error, so these are the jobs from before it was edited.\n' +
            fileError,
        ),
      h(
        'div.card',
        null,
        jobs.length
          ? table(['Job', 'Last run', 'Next run', 'History', ''], jobs.map(row))
          : empty('The jobs file declares no jobs.'),
      ),
    );
  }, 2);
}

async function openLaunchDialog({ url }, isCheck) {
  // The jobs file may have changed since the row was drawn.
  const job = await api(url).catch((error) => notify(error.message));
  if (!job) return;
  const field = (label, name, placeholder) =>
    h(
      'label',
      null,
      label,
      h('input', {
        name,
        placeholder,
        autocomplete: 'off',
        autocapitalize: 'off',
        spellcheck: 'false',
      }),
    );
  const errorText = h('p.failed', { role: 'alert' });
  const submitButton = h('button.primary', null, isCheck ? 'Check' : 'Launch');
  const submit = async (event) => {
    event.preventDefault();
    const body = { job_type: isCheck ? 'check' : 'run', extra_vars: {} };
    for (const [name, value] of [...new FormData(event.target)].filter(([, value]) => value)) {
      if (name.startsWith('$'))
        body.extra_vars[name.slice(1)] = value === 'true' || (value !== 'false' && value);
      else body[name] = value;
    }
    submitButton.disabled = true;
    await api(job.related.launch, body).then(
      (run) => location.assign(`/runs/${run.id}`),
      (error) => {
        errorText.textContent = error.message;
      },
    );
    submitButton.disabled = false;
  };
  const runEffect = job.command === 'status' ? 'It changes nothing.' : 'It may change hosts.';
  const effect = isCheck ? 'It shows what would change, and changes nothing.' : runEffect;
  const dialog = h(
    'dialog',
    { onclose: () => dialog.remove(), 'aria-labelledby': 'question' },
    h(
      'form',
      { onsubmit: submit },
      h('h1', { id: 'question' }, `${isCheck ? 'Check' : 'Launch'} ${job.name}`),
      h('p.quiet', null, effect),
      job.ask_limit_on_launch && field('Limit', 'limit', job.limit || 'all hosts'),
      job.ask_tags_on_launch && [field('Tags', 'job_tags'), field('Skip tags', 'skip_tags')],
      job.ask_verbosity_on_launch && field('Verbosity', 'verbosity', '0'),
      job.allowed_variables.map((name) => field(h('code', null, name), `$${name}`)),
      errorText,
      h(
        'div.bar',
        null,
        h('button.end', { type: 'button', onclick: () => dialog.close() }, 'Close'),
        submitButton,
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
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
  const statuses = ['running', 'pending', 'successful', 'failed', 'error', 'canceled'];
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
