import { api, notify } from './common.js';
import { jobsPage } from './jobs.js';
import { nodesPage } from './nodes.js';
import { runPage } from './run.js';
import { runsPage } from './runs.js';

const [section = '', id] = location.pathname.split('/').filter(Boolean);
const links = [...document.querySelectorAll('nav a')];
const currentLink =
  links.find((link) => link.href === location.href) ??
  links.find((link) => link.pathname === `/${section}`);
currentLink?.setAttribute('aria-current', 'page');
document.getElementById('sign-out').onclick = () =>
  api('/api/logout/', {}).then(() => location.assign('/login'));

api('/ui/session').then(
  (session) => {
    const isReadOnly = !session.may_launch && !session.may_approve;
    document.getElementById('user').textContent = session.user + (isReadOnly ? ' (read-only)' : '');
    document.getElementById('approvals').hidden = !session.has_approvals;
    const sectionPage = { runs: runsPage, nodes: nodesPage }[section] ?? jobsPage;
    const page = id ? runPage : sectionPage;
    page(document.getElementById('main'), session, id);
  },
  (error) => notify(error.message),
);
