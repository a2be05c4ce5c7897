# The policy of the Go package's examples and tests.
roles: [{name: support}, {name: billing}]
output: {mask: [email]}
network:
  allowed_endpoints: [GET billing.example.com/invoices/*]
rules:
  - role: support
    tools:
      - {name: get_order, action: allow, data_access: [{table: orders, fields: [id, status]}]}
      - {name: get_customer, action: deny, reason: customer details are for the care line only}
      - {name: search, action: rewrite, rewrite: {args: {limit: "args.limit > 10 ? 10 : args.limit"}}}
  - role: billing
    tools: [{name: charge, action: allow}]
    endpoints:
      - {match: POST billing.example.com/credits, action: allow, when: args.amount < 100, rate_limit: {per_hour: 1}}
sources:
  carrier: {command: [echo, '{"order": 7, "state": "lost"}']}
evidence:
  - name: lost-parcel
    role: support
    unlocks: {tool: refund}
    submit: [parcel]
    facts: {parcel: {source: carrier}}
    checks:
      - {expect: facts.parcel.order == args.id && facts.parcel.state == "lost", else: that order's parcel is not lost}
    reusable: true
