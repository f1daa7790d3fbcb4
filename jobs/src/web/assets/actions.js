// The buttons of a run's page. Each one that starts a run asks first, because a click that was meant
// for Cancel may land on it.
import { api, count, h, notify } from './common.js';
import { onSingleClick, openDialog, startRun } from './dialog.js';

export function actionButtons(run, session) {
  const isOver = run.event_processing_finished;
  const mayDecide =
    session.may_approve && run.approval?.state === 'pending' && run.requested_by !== session.user;
  const mayRelaunch = session.may_launch && isOver;
  return [
    session.may_launch && !isOver && button('Cancel', () => api(run.related.cancel, {})),
    mayDecide && button('Deny…', () => askToDecide(run, 'Deny', 'It will not run.')),
    mayDecide && button('Approve…', () => askToDecide(run, 'Approve', 'It may change hosts.')),
    mayRelaunch &&
      run.host_counts.failed > 0 &&
      button('Relaunch on failed hosts…', () => askToRelaunch(run, 'failed')),
    mayRelaunch && button('Relaunch…', () => askToRelaunch(run, 'all')),
  ];
}

function button(text, act) {
  const onclick = onSingleClick(() => act().catch((error) => notify(error.message)));
  return h('button', { onclick }, text);
}

async function askToDecide(run, action, effect) {
  openDialog({
    title: `${action} ${run.name} #${run.id}`,
    content: h('p.quiet', null, effect),
    action,
    submit: () => api(`/api/v2/workflow_approvals/${run.id}/${action.toLowerCase()}/`, {}),
  });
}

async function askToRelaunch(run, hosts) {
  const { definition_changes: changes, retry_counts: counts } = await api(run.related.relaunch);
  const where = hosts === 'failed' ? `, on ${count(counts.failed, 'failed host')}` : '';
  openDialog({
    title: `Relaunch ${run.name} #${run.id}`,
    content: [
      h('p.quiet', null, `It runs again with the same answers${where}.`),
      changes.length > 0 &&
        h(
          'p.changed',
          null,
          `The job has changed since, in ${changes.join(', ')}. It runs as it is now.`,
        ),
    ],
    action: 'Relaunch',
    submit: () => startRun(run.related.relaunch, { hosts }),
  });
}
