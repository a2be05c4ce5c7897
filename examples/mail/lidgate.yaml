# A project agent may mail its own team. It may mail anyone else once, by showing that the
# person is on the project and has a task three days late.
extends: [toolchains]
filesystem:
  read_only: [agent]
execution:
  allowed_commands: ["*"]

endpoints:
  POST ${MAIL_API}/send: {effect: send, targets: [to, cc, bcc]}
rules:
  - owner: apollo
    endpoints:
      - match: POST ${MAIL_API}/send
        action: allow
        when: size(targets) > 0 && targets.all(t, t in ["kim@example.com", "lee@example.com"])
        reason: the agent's own team
        rate_limit: {per_hour: 20}

sources:
  tracker: {sql: "sqlite:${TRACKER_DB}"}
evidence:
  - name: overdue-task
    about: the one recipient is on the project, and has this task three days late
    unlocks: {endpoint: "POST ${MAIL_API}/send"}
    submit: [task]
    facts:
      task:
        source: tracker
        query: >-
          select tasks.id, assignee, executive,
                 cast(julianday('now') - julianday(due) as integer) as days_late,
                 exists (select 1 from members where person = assignee and project = 'apollo') as on_project
          from tasks join people on people.email = assignee
          where tasks.id = :task and not done
    checks:
      - {expect: "targets == [facts.task.assignee]", else: "the task's assignee is not the one and only recipient"}
      - {expect: facts.task.on_project == 1, else: that person is not on the project}
      - {expect: facts.task.executive == 0, else: no evidence covers an executive}
      - {expect: facts.task.days_late >= 3, else: the task is not three days late}
    consume: {kind: task, id: facts.task.id}
    ttl: 10m
