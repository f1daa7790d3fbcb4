import { api, notify } from './common.js';
import { jobsPage, runsPage } from './jobs.js';
import { nodesPage } from './nodes.js';
import { runPage } from './run.js';

const [section = '', id] = location.pathname.split('/').filter(Boolean);
document.querySelector(`nav a[href="/${section}"]`)?.setAttribute('aria-current', 'page');
document.getElementById('sign-out').onclick = () =>
  api('/api/logout/', {}).then(() => location.assign('/login'));

api('/ui/jobs').then(
  (overview) => {
    document.getElementById('user').textContent =
      overview.user + (overview.read_only ? ' (read-only)' : '');
    const sectionPage = { runs: runsPage, nodes: nodesPage }[section] ?? jobsPage;
    const page = id ? runPage : sectionPage;
    page(document.getElementById('main'), overview, id);
  },
  (error) => notify(error.message),
);
