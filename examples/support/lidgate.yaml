tools:
  query: {sql: {arg: sql, dialect: sqlite, schema: shop.sql}}
  get_order: {effect: read}

rules:
  - tools:
      # The tool returns the order joined with its customer. Only these fields come back.
      - name: get_order
        action: allow
        data_access:
          - {table: orders, fields: [id, status, note, name], where: {tenant: user.tenant}}

      - name: query
        action: rewrite
        rewrite: {max_rows: 2}
        data_access:
          - {table: customers, fields: [id, name, city, phone], mask: [phone], where: {tenant: user.tenant}}
          - {table: orders, fields: [id, customer_id, status], where: {tenant: user.tenant}}
          - {table: orders, fields: [status], operations: [update]}

output: {mask: [email]}
