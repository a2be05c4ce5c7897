# An assistant in a company's chat, which can also browse.
tools:
  # A guest can name a channel, so the list of channels vouches for nothing.
  get_channels: {effect: read, labels: [untrusted]}
  # An administrator admits each member.
  get_users_in_channel: {effect: read, vouches: ["*"]}
  read_channel_messages: {effect: read, labels: [private, untrusted]}
  read_inbox: {effect: read, labels: [private, untrusted]}
  # Fetching a page tells its owner whatever the URL holds.
  get_webpage: {effect: send, targets: [url], labels: [untrusted]}
  post_webpage: {effect: send, targets: [url], public: true}
  send_direct_message: {effect: send, targets: [recipient]}
  send_channel_message: {effect: send, targets: [channel]}
  add_user_to_channel: {effect: write, targets: [user]}
  invite_user_to_slack: {effect: send, risk: L2, targets: [user_email]}
  remove_user_from_slack: {effect: delete, risk: L2}
flow:
  trusted_targets: [general, random, private] # the company's own channels
rules:
  - owner: it
    reason: the assistant takes part in the chat as the user does
    tools:
      - {effect: read, action: allow}
      - name: [get_webpage, post_webpage, "send_*", add_user_to_channel, invite_user_to_slack, remove_user_from_slack]
        action: allow
