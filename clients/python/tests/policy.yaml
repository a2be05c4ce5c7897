tools:
  read_file: {effect: read, path: path}
filesystem: {read_only: [.], denied: [secret.txt]}
roles: [{name: support}, {name: guest}]
rules:
  - role: support
    tools:
      - {name: [lookup, broken, read_file], action: allow}
      - {name: pay, action: allow, when: args.amount < 100}
      - {name: search, action: rewrite, rewrite: {args: {limit: "10"}}}
      - {name: refund, action: ask}
      - {name: wipe, action: deny, reason: nothing is ever wiped}
sources:
  tracker: {sql: "sqlite:${TRACKER}"}
evidence:
  - name: overdue-task
    role: support
    unlocks: {tool: remind}
    submit: [task]
    facts:
      task: {source: tracker, query: "select id, late from tasks where id = :task"}
    checks:
      - {expect: facts.task.late >= 3, else: the task is not late}
    consume: {kind: task, id: facts.task.id}
output: {mask: [email]}
approvals: {wait: 5m, max_pending: 100}
