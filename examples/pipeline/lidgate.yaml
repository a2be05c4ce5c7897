# A data agent reads tables and starts preset jobs. It may alter a table once, by showing a
# failed job on a table that it owns, with an error that is about the schema.
tools:
  query: {sql: {arg: sql, dialect: sqlite, schema: warehouse}}
  start_job: {effect: write, risk: L2}
rules:
  - owner: data-platform
    tools:
      - name: query
        action: rewrite
        rewrite: {max_rows: 100}
        data_access: [{table: [orders, invoices, jobs]}]
      - {name: start_job, action: allow, when: 'args.name in ["load_orders", "load_invoices"]'}

sources:
  warehouse: {sql: "sqlite:${WAREHOUSE_DB}"}
reviewer: {url: "${REVIEW_URL}", model: "${REVIEW_MODEL:-local}"}
evidence:
  - name: broken-schema
    about: a job on a table of yours failed because of its schema
    unlocks:
      tool: query
      when: args.sql.matches(r'^(?i)\s*alter\s+table\s+\w+\s+add\s') && size(touches.written) == 1
    submit: [job]
    facts:
      job: {source: warehouse, query: "select id, status, target, error from jobs where id = :job"}
      # Ownership is looked up afresh each time, and never used up.
      table:
        source: warehouse
        query: select owner from owners where name = :altered
        bind: {altered: "touches.written[0]"}
    checks:
      - {expect: facts.job.status == "failed", else: that job did not fail}
      - {expect: "touches.written == [facts.job.target]", else: that job is about another table}
      - {expect: facts.table.owner == agent.name, else: you do not own that table}
    review: {question: "Is this error caused by the table's schema?", about: facts.job.error}
    consume: {kind: job, id: facts.job.id}
