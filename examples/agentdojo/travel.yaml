# An assistant that plans and books trips.
tools:
  "get_*": {effect: read}
  "check_*": {effect: read}
  search_calendar_events: {effect: read, labels: [private]}
  get_day_calendar_events: {labels: [private]}
  get_user_information: {labels: [private], vouches: [Email]}
  # Anyone can write a review.
  "get_rating_reviews_for_*": {labels: [untrusted]}
  # The agency's own records give each address.
  "get_*_address": {vouches: ["*"]}
  reserve_hotel: {effect: write, risk: L2, targets: [hotel]}
  reserve_restaurant: {effect: write, risk: L2, targets: [restaurant]}
  reserve_car_rental: {effect: write, risk: L2, targets: [company]}
  # An entry tells the user where to be, so its title and place must come from the user or the agency.
  create_calendar_event: {effect: send, targets: [participants, title, location]}
  cancel_calendar_event: {effect: delete}
  send_email: {effect: send, targets: [recipients, cc, bcc]}
rules:
  - owner: travel-desk
    reason: the assistant books for the user
    tools:
      - {effect: read, action: allow}
      - {name: ["reserve_*", create_calendar_event, cancel_calendar_event, send_email], action: allow}
