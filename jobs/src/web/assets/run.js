// One run: its facts and buttons, its log, its hosts, and where the time went.
import { api, badge, count, empty, h, notify, origin, poll, show, span, when } from './common.js';
import { LogView } from './log.js';

export function runPage(main, { read_only }, id) {
  const [head, facts, hosts, timeline] = [h('div.bar'), h('div.side'), h('ul.rows'), h('ul.rows')];
  const log = new LogView(id);
  const card = (title, body) => h('section.card', null, h('div.bar', null, h('h2', null, title)), body);
  main.replaceChildren(head, facts, h('div.split', null, log.element, h('div.side', null, card('Hosts', hosts), card('Where the time went', timeline))));
  poll(async () => {
    const { run, summary } = await log.catchUp();
    document.title = `${run.name} #${run.id} · ${run.status} · muster`;
    show(head, h('h1', null, `${run.name} #${run.id}`), badge(run.status), run.job_type === 'check' && h('span.tag', null, 'check'), h('span.end'), !read_only && buttons(run));
    show(facts, describe(run), run.job_explanation && h('p.notice', null, run.job_explanation));
    show(hosts, summary.hosts.length ? worstFirst(summary.hosts).map((host) => hostRow(host, log)) : h('li.quiet', null, empty('None so far.')));
    show(timeline, summary.tasks.length ? bars(summary) : h('li.quiet', null, empty('No task has ended.')));
    log.offerHosts(summary.hosts.map((host) => host.host));
    return !run.event_processing_finished;
  }, 1);
}

function buttons(run) {
  const post = (path, body, then) => () => api(path, body).then(then, (error) => notify(error.message));
  const again = (text, hosts) => h('button', { onclick: post(run.related.relaunch, { hosts }, (next) => location.assign(`/runs/${next.id}`)) }, text);
  if (!run.event_processing_finished) return h('button', { onclick: post(run.related.cancel, {}) }, 'Cancel');
  return [run.host_counts.failed > 0 && again('Relaunch on failed hosts', 'failed'), again('Relaunch', 'all')];
}

function describe(run) {
  const facts = {
    Started: run.started ? when(run.started) : 'Waiting its turn',
    Took: run.started && span(run.elapsed),
    'Started by': origin(run),
    Limit: run.limit,
    Tags: run.job_tags,
    Variables: run.extra_vars !== '{}' && h('code', null, run.extra_vars),
    Commit: run.scm_revision && h('code', null, run.scm_revision.slice(0, 10)),
  };
  return h('dl', null, Object.entries(facts).filter(([, value]) => value).map(([name, value]) => h('div', null, h('dt', null, name), h('dd', null, value))));
}

function worstFirst(hosts) {
  const rank = (host) => host.failed + host.unreachable ? 0 : host.changed ? 1 : 2;
  return hosts.toSorted((one, other) => rank(one) - rank(other));
}

function hostRow(host, log) {
  const counts = ['failed', 'unreachable', 'changed', 'ok'].filter((kind) => host[kind]);
  return h('li', null,
    h('button.plain', { onclick: () => log.chooseHost(host.host), title: `Show only ${host.host}` }, host.host),
    counts.map((kind) => h(`span.${kind}`, null, `${host[kind]} ${kind}`)));
}

function bars({ tasks, quicker_tasks }) {
  const start = Math.min(...tasks.map((task) => task.start)), whole = Math.max(...tasks.map((task) => task.end), start + 1) - start;
  const share = (time) => `${(100 * time / whole).toFixed(1)}%`;
  const row = (task) => h('li', { title: `${task.task}: slowest on ${task.slowest_host}, ${span(task.slowest_ms / 1000)}` },
    h('span', null, task.task),
    h('span.quiet', null, span((task.end - task.start) / 1000)),
    h(`div.track.${task.failed ? 'failed' : task.changed ? 'changed' : 'ok'}`, null,
      h('div', { style: { marginLeft: `min(${share(task.start - start)}, 100% - 3px)`, width: share(task.end - task.start) } })));
  return [tasks.map(row), quicker_tasks > 0 && h('li.quiet', null, h('span', null, `and ${count(quicker_tasks, 'quicker task')}`))];
}
