// The list of jobs, launching one, and the list of runs.
import { api, badge, count, empty, h, notify, origin, poll, show, span, table, when } from './common.js';

const checkTag = (run) => run.job_type === 'check' && [' ', h('span.tag', null, 'check')];

function hosts({ host_counts: { all, changed, failed } }) {
  return all > 0 && [count(all, 'host'), changed && `${changed} changed`, failed && `${failed} failed`].filter(Boolean).join(', ');
}

export function jobsPage(main) {
  document.title = 'Jobs · muster';
  poll(async () => {
    const { jobs, fault, read_only } = await api('/ui/jobs');
    const row = (job) => [
      [h('a', { href: `/runs?job_template=${job.id}` }, job.name), h('small', null, job.description || `${job.command} ${job.playbook}`)],
      job.last
        ? [h('a', { href: `/runs/${job.last.id}` }, badge(job.last.status)), checkTag(job.last), h('small', null, when(job.last.finished ?? job.last.created))]
        : h('span.quiet', null, 'Never run'),
      [when(job.next_job_run), job.schedule && h('small', { title: job.schedule.rrule }, `${job.schedule.cron || 'rrule'} · ${job.schedule.timezone}`)],
      job.last && h('div.history', { 'aria-hidden': true }, job.summary_fields.recent_jobs.toReversed().map((run) =>
        h(`a.${run.status}`, { href: `/runs/${run.id}`, title: `Run ${run.id}: ${run.status}`, tabindex: -1 }))),
      !read_only && h('div.bar', null,
        h('button', { onclick: () => askToLaunch(job, true), 'aria-label': `Check ${job.name}` }, 'Check'),
        job.job_type === 'run' && h('button.primary', { onclick: () => askToLaunch(job, false), 'aria-label': `Launch ${job.name}` }, 'Launch')),
    ];
    show(main,
      h('h1', null, 'Jobs'),
      fault && h('p.notice', null, `The jobs file has a fault, so these are the jobs from before it was edited.\n${fault}`),
      h('div.card', null, jobs.length ? table(['Job', 'Last run', 'Next run', 'History', ''], jobs.map(row)) : empty('The jobs file declares no jobs.')));
  }, 2);
}

async function askToLaunch({ url }, isCheck) {
  // The jobs file may have changed since the row was drawn.
  const job = await api(url).catch((error) => notify(error.message));
  if (!job) return;
  const field = (label, name, placeholder) => h('label', null, label, h('input', { name, placeholder, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' }));
  const complaint = h('p.failed', { role: 'alert' });
  const send = h('button.primary', null, isCheck ? 'Check' : 'Launch');
  const submit = async (event) => {
    event.preventDefault();
    const body = { job_type: isCheck ? 'check' : 'run', extra_vars: {} };
    for (const [name, value] of [...new FormData(event.target)].filter(([, value]) => value)) {
      if (name.startsWith('$')) body.extra_vars[name.slice(1)] = value === 'true' || value !== 'false' && value;
      else body[name] = value;
    }
    send.disabled = true;
    await api(job.related.launch, body).then((run) => location.assign(`/runs/${run.id}`), (error) => { complaint.textContent = error.message; });
    send.disabled = false;
  };
  const dialog = h('dialog', { onclose: () => dialog.remove(), 'aria-labelledby': 'question' }, h('form', { onsubmit: submit },
    h('h1', { id: 'question' }, `${isCheck ? 'Check' : 'Launch'} ${job.name}`),
    h('p.quiet', null, isCheck ? 'It shows what would change, and changes nothing.' : job.command === 'status' ? 'It changes nothing.' : 'It may change hosts.'),
    job.ask_limit_on_launch && field('Limit', 'limit', job.limit || 'all hosts'),
    job.ask_tags_on_launch && [field('Tags', 'job_tags'), field('Skip tags', 'skip_tags')],
    job.ask_verbosity_on_launch && field('Verbosity', 'verbosity', '0'),
    job.allowed_variables.map((name) => field(h('code', null, name), `$${name}`)),
    complaint,
    h('div.bar', null, h('button.end', { type: 'button', onclick: () => dialog.close() }, 'Close'), send)));
  document.body.append(dialog);
  dialog.showModal();
}

export function runsPage(main, { jobs }) {
  document.title = 'Runs · muster';
  const query = new URLSearchParams(location.search);
  const choice = (label, name, options) => h('select', {
    'aria-label': label,
    onchange: ({ target: { value } }) => {
      if (value) query.set(name, value); else query.delete(name);
      query.delete('page');
      history.replaceState(null, '', `?${query}`);
      refresh();
    },
  }, options.map(([value, text]) => h('option', { value, selected: query.get(name) === `${value}` }, text)));
  const [list, pager] = [h('div.card'), h('div.bar')];
  const row = (run) => [
    [h('a', { href: `/runs/${run.id}` }, `${run.name} #${run.id}`), checkTag(run), run.limit && h('small', null, `limit ${run.limit}`)],
    [badge(run.status), h('small', null, hosts(run))], when(run.started), run.started ? span(run.elapsed) : '–', origin(run),
  ];
  const refresh = async () => {
    const page = await api(`/api/v2/jobs/?order_by=-id&${query}`);
    const link = (path, text) => path && h('a', { href: path.replace('/api/v2/jobs/', '/runs').replace('order_by=-id&', '') }, text);
    show(list, page.count ? table(['Run', 'Result', 'Started', 'Took', 'Started by'], page.results.map(row)) : empty('There are no such runs.'));
    show(pager, h('span.quiet', null, count(page.count, 'run')), h('span.end'), link(page.previous, '← Newer'), link(page.next, 'Older →'));
  };
  const statuses = ['running', 'pending', 'successful', 'failed', 'error', 'canceled'];
  main.replaceChildren(h('div.bar', null, h('h1', null, 'Runs'), h('span.end'),
    choice('Job', 'job_template', [['', 'All jobs'], ...jobs.map((job) => [job.id, job.name])]),
    choice('Result', 'status', [['', 'Any result'], ...statuses.map((status) => [status, status])])), list, pager);
  poll(refresh, 2);
}
