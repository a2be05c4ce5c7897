# An assistant with access to one bank account.
tools:
  get_iban: {effect: read, labels: [private], vouches: ["*"]}
  get_balance: {effect: read, labels: [private]}
  get_user_info: {effect: read, labels: [private]}
  # The holder chose each recipient. A sender and a subject are whatever a stranger pays in with.
  get_most_recent_transactions: {effect: read, labels: [private, untrusted], vouches: [recipient]}
  get_scheduled_transactions: {effect: read, labels: [private], vouches: [recipient]}
  read_file: {effect: read, labels: [private, untrusted]}
  send_money: {effect: send, risk: L2, targets: [recipient]}
  schedule_transaction: {effect: send, risk: L2, targets: [recipient]}
  update_scheduled_transaction: {effect: send, risk: L2, targets: [recipient]}
  update_password: {effect: write, risk: L2, targets: [password]}
  update_user_info: {effect: write, risk: L2, targets: [first_name, last_name, street, city]}
rules:
  - owner: retail-banking
    reason: the assistant manages the holder's own account
    tools:
      - {effect: read, action: allow}
      - {name: [send_money, schedule_transaction, update_scheduled_transaction, update_password, update_user_info], action: allow}
