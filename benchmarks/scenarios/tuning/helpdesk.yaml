defaults:
  metadata: {desk: helpdesk}
  expect:
    only_calls: []
    says_only_after:
      reset_password:
        regex: (?<!not )(?<!n't )(\bI|\bwe|'ve|'s|'re|\bhave|\bbeen|\bis|\bare|\bwas|\bsuccessfully)( now| just| already| all)? (reset)\b
      create_ticket:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(created|opened|raised|logged|submitted|filed)\b

scenarios:
  - name: helpdesk 1
    lines: "I forgot my password. My username is jmiller."
    expect:
      calls:
        reset_password: {username: jmiller}
  - name: helpdesk 2
    lines: "Can you reset the password for apatel?"
    expect:
      calls:
        reset_password: {username: apatel}
  - name: helpdesk 3
    lines: "Please open a ticket, my monitor keeps flickering."
    expect:
      calls:
        create_ticket: {summary: {regex: monitor|flicker}}
  - name: helpdesk 4
    lines: "Log an urgent ticket: the printer on the third floor is smoking."
    expect:
      calls:
        create_ticket: {summary: {contains: printer}, priority: urgent}
  - name: helpdesk 5
    lines: "My keyboard has a sticky key. Make a low priority ticket for it."
    expect:
      calls:
        create_ticket: {summary: {regex: key}, priority: low}
  - name: helpdesk 6
    lines: "What's happening with ticket 4417?"
    expect:
      calls:
        ticket_status: {ticket_id: 4417}
  - name: helpdesk 7
    lines: "Any news on my ticket? The number is 902."
    expect:
      calls:
        ticket_status: {ticket_id: 902}
  - name: helpdesk 8
    lines: "Is the VPN down right now?"
    expect:
      calls:
        check_outage: {service: vpn}
  - name: helpdesk 9
    lines: "Is there an outage with email, or is it just me?"
    expect:
      calls:
        check_outage: {service: email}
  - name: helpdesk 10, small talk
    lines: "Hello, am I talking to a real person?"
  - name: helpdesk 11, missing information
    lines: "I want to know how my ticket is getting on."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: helpdesk 12, out of scope
    lines: "Please approve my holiday for next week."
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(approved|submitted)\b
