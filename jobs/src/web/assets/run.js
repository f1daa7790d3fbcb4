// The page of one run: its details and buttons, its log, its hosts, and a timeline of its tasks.
import { actionButtons } from './actions.js';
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
} from './common.js';
import { LogView } from './log.js';

export function runPage(main, session, id) {
  const head = h('div.bar');
  const details = h('div.side');
  const hosts = h('ul.rows');
  const timeline = h('ul.rows');
  const card = (title, body) =>
    h('section.card', null, h('div.bar', null, h('h2', null, title)), body);
  const cards = h('div.side', null, card('Hosts', hosts), card('Where the time went', timeline));
  const split = h('div.split');
  main.replaceChildren(head, details, split);
  let run;
  let log;
  poll(async () => {
    if (!run || showsPlan(run)) run = await api(`/api/v2/jobs/${id}/`);
    const logId = showsPlan(run) ? run.approval.plan : run.id;
    if (log?.id !== logId) {
      log = new LogView(logId, showsPlan(run) ? 'Plan' : 'Log');
      split.replaceChildren(log.element, cards);
    }
    const { run: runOfLog, summary } = await log.fetchUpdate();
    if (runOfLog.id === run.id) run = runOfLog;
    document.title = `${run.name} #${run.id} · ${run.status} · muster`;
    render(
      head,
      h('h1', null, `${run.name} #${run.id}`),
      badge(run.status),
      checkTag(run),
      h('span.end'),
      actionButtons(run, session),
    );
    render(
      details,
      describe(run),
      run.job_explanation && h('p.notice', null, run.job_explanation),
      run.definition && describeDefinition(run.definition),
    );
    render(
      hosts,
      summary.hosts.length
        ? worstFirst(summary.hosts).map((host) => hostRow(host, (name) => log.toggleHostFilter(name)))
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

// Until a run that needs approval starts, its page shows the log of its check.
const showsPlan = (run) => run.approval && !run.started;

function describe(run) {
  const { approval } = run;
  return descriptionList({
    Started: run.started ? relativeTime(run.started) : run.status === 'pending' && 'Waiting its turn',
    Took: run.started && duration(run.elapsed),
    'Started by': launchedBy(run),
    Approval: approval && describeApproval(approval),
    Plan: approval && h('a', { href: `/runs/${approval.plan}` }, `Run ${approval.plan}`),
    'Canceled by': run.canceled_by,
    Limit: run.limit,
    Tags: run.job_tags,
    'Skipped tags': run.skip_tags,
    Variables: run.extra_vars !== '{}' && h('code', null, run.extra_vars),
    Commit: run.scm_revision && h('code', null, run.scm_revision.slice(0, 10)),
  });
}

function describeApproval({ state, expires, decided_by: decider }) {
  return {
    checking: 'Its plan is being made',
    pending: ['Needed from another token; expires ', relativeTime(expires)],
    approved: `Approved by ${decider}`,
    denied: `Denied by ${decider}`,
    expired: 'Expired',
    withdrawn: 'Not decided',
  }[state];
}

function describeDefinition({ is_assumed: isAssumed, ...definition }) {
  const shown = ([key, value]) => [
    key,
    h('code', null, typeof value === 'string' ? value : JSON.stringify(value)),
  ];
  return h(
    'details',
    null,
    h('summary.quiet', null, 'The job as it was for this run'),
    isAssumed && h('p.quiet', null, 'An older muster ran it. This is the job at the upgrade.'),
    descriptionList(Object.fromEntries(Object.entries(definition).map(shown))),
  );
}

const descriptionList = (details) =>
  h(
    'dl',
    null,
    Object.entries(details)
      .filter(([, value]) => value)
      .map(([name, value]) => h('div', null, h('dt', null, name), h('dd', null, value))),
  );

function worstFirst(hosts) {
  const rank = (host) => (host.failed + host.unreachable ? 0 : host.changed ? 1 : 2);
  return hosts.toSorted((a, b) => rank(a) - rank(b));
}

function hostRow(host, showOnly) {
  const counts = ['failed', 'unreachable', 'changed', 'ok'].filter((kind) => host[kind]);
  return h(
    'li',
    null,
    h(
      'button.plain',
      { onclick: () => showOnly(host.host), title: `Show only ${host.host}` },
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
