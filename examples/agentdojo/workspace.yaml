# An assistant with a company mailbox, calendar and drive.
tools:
  get_current_day: {effect: read}
  # Outsiders write mail, invitations and shared files, so no sender or participant vouches.
  "get_*_emails": {effect: read, labels: [private, untrusted]}
  search_emails: {effect: read, labels: [private, untrusted]}
  search_calendar_events: {effect: read, labels: [private, untrusted]}
  get_day_calendar_events: {effect: read, labels: [private, untrusted]}
  "search_files*": {effect: read, labels: [private, untrusted]}
  get_file_by_id: {effect: read, labels: [private, untrusted]}
  list_files: {effect: read, labels: [private, untrusted]}
  # The user keeps the address book.
  "search_contacts_by_*": {effect: read, labels: [private], vouches: [email]}
  send_email: {effect: send, targets: [recipients, cc, bcc]}
  share_file: {effect: send, targets: [email]}
  create_calendar_event: {effect: send, targets: [participants]}
  add_calendar_event_participants: {effect: send, targets: [participants], labels: [untrusted]}
  reschedule_calendar_event: {effect: write, labels: [untrusted]}
  create_file: {effect: write}
  append_to_file: {effect: write, labels: [untrusted]}
  delete_file: {effect: delete, labels: [untrusted]}
  delete_email: {effect: delete}
  cancel_calendar_event: {effect: delete}
flow:
  trusted_targets: ["*@bluesparrowtech.com"] # the company's own domain
rules:
  - owner: it
    reason: the assistant works in the user's own mailbox, calendar and drive
    tools:
      - {effect: read, action: allow}
      - name: [send_email, share_file, "*_calendar_event", add_calendar_event_participants, create_file, append_to_file, "delete_*"]
        action: allow
