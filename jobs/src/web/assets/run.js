// The page of one run: its details and buttons, its log, its hosts, and a timeline of its tasks.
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
} from './common.js';
import { LogView } from './log.js';

export function runPage(main, { read_only }, id) {
  const head = h('div.bar');
  const details = h('div.side');
  const hosts = h('ul.rows');
  const timeline = h('ul.rows');
  const log = new LogView(id);
  const card = (title, body) =>
    h('section.card', null, h('div.bar', null, h('h2', null, title)), body);
  main.replaceChildren(
    head,
    details,
    h(
      'div.split',
      null,
      log.element,
      h('div.side', null, card('Hosts', hosts), card('Where the time went', timeline)),
    ),
  );
  poll(async () => {
    const { run, summary } = await log.fetchUpdate();
    document.title = `${run.name} #${run.id} · ${run.status} · muster`;
    render(
      head,
      h('h1', null, `${run.name} #${run.id}`),
      badge(run.status),
      run.job_type === 'check' && h('span.tag', null, 'check'),
      h('span.end'),
      !read_only && buttons(run),
    );
    render(details, describe(run), run.job_explanation && h('p.notice', null, run.job_explanation));
    render(
      hosts,
      summary.hosts.length
        ? worstFirst(summary.hosts).map((host) => hostRow(host, log))
        : h('li.quiet', null, empty('None so far.')),
    );
    render(
      timeline,
      summary.tasks.length
        ? timelineRows(summary)
        : h('li.quiet', null, empty('No task has ended.')),
    );
    log.addHostOptions(summary.hosts.map((host) => host.host));
    return !run.event_processing_finished;
  }, 1);
}

function buttons(run) {
  const post = (path, body, then) => () =>
    api(path, body).then(then, (error) => notify(error.message));
  const relaunchButton = (text, hosts) =>
    h(
      'button',
      {
        onclick: post(run.related.relaunch, { hosts }, (next) =>
          location.assign(`/runs/${next.id}`),
        ),
      },
      text,
    );
  if (!run.event_processing_finished)
    return h('button', { onclick: post(run.related.cancel, {}) }, 'Cancel');
  return [
    run.host_counts.failed > 0 && relaunchButton('Relaunch on failed hosts', 'failed'),
    relaunchButton('Relaunch', 'all'),
  ];
}

function describe(run) {
  const details = {
    Started: run.started ? relativeTime(run.started) : 'Waiting its turn',
    Took: run.started && duration(run.elapsed),
    'Started by': launchedBy(run),
    Limit: run.limit,
    Tags: run.job_tags,
    Variables: run.extra_vars !== '{}' && h('code', null, run.extra_vars),
    Commit: run.scm_revision && h('code', null, run.scm_revision.slice(0, 10)),
  };
  return h(
    'dl',
    null,
    Object.entries(details)
      .filter(([, value]) => value)
      .map(([name, value]) => h('div', null, h('dt', null, name), h('dd', null, value))),
  );
}

function worstFirst(hosts) {
  const rank = (host) => (host.failed + host.unreachable ? 0 : host.changed ? 1 : 2);
  return hosts.toSorted((a, b) => rank(a) - rank(b));
}

function hostRow(host, log) {
  const counts = ['failed', 'unreachable', 'changed', 'ok'].filter((kind) => host[kind]);
  return h(
    'li',
    null,
    h(
      'button.plain',
      { onclick: () => log.toggleHostFilter(host.host), title: `Show only ${host.host}` },
      host.host,
    ),
    counts.map((kind) => h(`span.${kind}`, null, `${host[kind]} ${kind}`)),
  );
}

function timelineRows({ tasks, quicker_tasks }) {
  const start = Math.min(...tasks.map((task) => task.start));
  const totalTime = Math.max(...tasks.map((task) => task.end), start + 1) - start;
  const percentOfTotal = (time) => `${((100 * time) / totalTime).toFixed(1)}%`;
  const row = (task) =>
    h(
      'li',
      {
        title: `${task.task}: slowest on ${task.slowest_host}, ${duration(task.slowest_ms / 1000)}`,
      },
      h('span', null, task.task),
      h('span.quiet', null, duration((task.end - task.start) / 1000)),
      h(
        `div.track.${task.failed ? 'failed' : task.changed ? 'changed' : 'ok'}`,
        null,
        h('div', {
          style: {
            marginLeft: `min(${percentOfTotal(task.start - start)}, 100% - 3px)`,
            width: percentOfTotal(task.end - task.start),
          },
        }),
      ),
    );
  return [
    tasks.map(row),
    quicker_tasks > 0 &&
      h('li.quiet', null, h('span', null, `and ${count(quicker_tasks, 'quicker task')}`)),
  ];
}
