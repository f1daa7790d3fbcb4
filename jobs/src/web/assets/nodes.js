// Each cluster's hosts and etcd members, as `muster status` last found them.
import { api, badge, count, empty, h, poll, show, table, when } from './common.js';

function life({ days_left: days }) {
  return h(`span.${days < 7 ? 'failed' : days < 30 ? 'soon' : ''}`, null, days < 0 ? 'Expired' : count(days, 'day'));
}

function certificates(all) {
  const soonest = all.toSorted((one, other) => one.days_left - other.days_left);
  if (!soonest.length) return h('span.quiet', null, '–');
  return h('details', null, h('summary', null, life(soonest[0])), soonest.map((one) => h('small', { title: one.path }, `${one.name}: `, life(one))));
}

const hostRow = (host) => [
  host.host,
  [badge(host.state || 'unknown'), !['joined', 'new', 'etcd'].includes(host.state) && h('small', null, host.detail)],
  host.ready == null ? h('span.quiet', null, '–') : h(`span.${host.ready ? 'ok' : 'failed'}`, null, host.ready ? 'Ready' : 'Not Ready'),
  host.kubelet ?? h('span.quiet', null, '–'),
  certificates(host.certificates),
  host.drift.length
    ? h('details', null, h('summary.changed', null, count(host.drift.length, 'difference')), host.drift.map((text) => h('small', null, text)))
    : h('span.quiet', null, host.state === 'joined' ? 'None' : '–'),
];

const memberRow = (member) => [member.name + (member.learner ? ' (learner)' : ''), member.client_url, h(`span.${member.healthy ? 'ok' : 'failed'}`, null, member.detail ?? 'Healthy')];

function cluster({ inventory, taken, is_being_taken, report }) {
  const about = report?.cluster && h('span.quiet', null, `Kubernetes ${report.cluster.kubernetes}`);
  const age = h('span.quiet.end', null, is_being_taken ? 'Asking the hosts…' : ['Checked ', when(taken)]);
  return [
    report?.error && h('p.notice', null, `${inventory}: ${report.error}`),
    h('section.card', null, h('div.bar', null, h('h2', null, inventory), about, age),
      report?.hosts?.length ? table(['Host', 'State', 'Node', 'Kubelet', 'Certificates end in', 'Drift'], report.hosts.map(hostRow)) : empty(taken ? 'No host is known.' : 'This takes a few seconds.')),
    report?.etcd?.length > 0 && h('section.card', null, table(['etcd member', 'Address', 'Health'], report.etcd.map(memberRow))),
  ];
}

export function nodesPage(main) {
  document.title = 'Nodes · muster';
  poll(async () => {
    const reports = await api('/ui/nodes');
    show(main, h('h1', null, 'Nodes'), reports.length ? reports.map(cluster) : h('div.card', null, empty('Nodes are shown for the inventory of any scale, status, reconcile or certs renew job.')));
  }, 2);
}
