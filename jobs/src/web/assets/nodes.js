// Each cluster's hosts and etcd members, as `muster status` last found them.
import { api, badge, count, empty, h, poll, relativeTime, render, table } from './common.js';

const NO_CLUSTERS =
  'Nodes are shown for the inventory of any job but play and spread.';

function daysLeft({ days_left: days }) {
  const soonClass = days < 30 ? 'soon' : '';
  const className = days < 7 ? 'failed' : soonClass;
  return h(`span.${className}`, null, days < 0 ? 'Expired' : count(days, 'day'));
}

function certificates(all) {
  const byExpiry = all.toSorted((a, b) => a.days_left - b.days_left);
  if (!byExpiry.length) return h('span.quiet', null, '–');
  return h(
    'details',
    null,
    h('summary', null, daysLeft(byExpiry[0])),
    byExpiry.map((certificate) =>
      h('small', { title: certificate.path }, `${certificate.name}: `, daysLeft(certificate)),
    ),
  );
}

const hostRow = (host) => [
  host.host,
  [
    badge(host.state || 'unknown'),
    !['joined', 'new', 'etcd'].includes(host.state) && h('small', null, host.detail),
  ],
  host.ready == null
    ? h('span.quiet', null, '–')
    : h(`span.${host.ready ? 'ok' : 'failed'}`, null, host.ready ? 'Ready' : 'Not Ready'),
  host.kubelet ?? h('span.quiet', null, '–'),
  certificates(host.certificates),
  host.drift.length
    ? h(
        'details',
        null,
        h('summary.changed', null, count(host.drift.length, 'difference')),
        host.drift.map((text) => h('small', null, text)),
      )
    : h('span.quiet', null, host.state === 'joined' ? 'None' : '–'),
];

const memberRow = (member) => [
  member.name + (member.learner ? ' (learner)' : ''),
  member.client_url,
  h(`span.${member.healthy ? 'ok' : 'failed'}`, null, member.detail ?? 'Healthy'),
];

function cluster({ inventory, taken, is_being_taken, report }) {
  const version =
    report?.cluster && h('span.quiet', null, `Kubernetes ${report.cluster.kubernetes}`);
  const age = h(
    'span.quiet.end',
    null,
    is_being_taken ? 'Asking the hosts…' : ['Checked ', relativeTime(taken)],
  );
  return [
    report?.error && h('p.notice', null, `${inventory}: ${report.error}`),
    h(
      'section.card',
      null,
      h('div.bar', null, h('h2', null, inventory), version, age),
      report?.hosts?.length
        ? table(
            ['Host', 'State', 'Node', 'Kubelet', 'Certificates end in', 'Drift'],
            report.hosts.map(hostRow),
          )
        : empty(taken ? 'No host is known.' : 'This takes a few seconds.'),
    ),
    report?.etcd?.length > 0 &&
      h(
        'section.card',
        null,
        table(['etcd member', 'Address', 'Health'], report.etcd.map(memberRow)),
      ),
  ];
}

export function nodesPage(main) {
  document.title = 'Nodes · muster';
  poll(async () => {
    const reports = await api('/ui/nodes');
    render(
      main,
      h('h1', null, 'Nodes'),
      reports.length ? reports.map(cluster) : h('div.card', null, empty(NO_CLUSTERS)),
    );
  }, 2);
}
