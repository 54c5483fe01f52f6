defaults:
  metadata: {desk: gym}
  expect:
    only_calls: []
    says_only_after:
      join_class:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(signed( you)? up|enrolled|registered|booked|added)\b
      freeze_membership:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(frozen|paused)\b
      send_guest_passes:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(sent|emailed)\b

scenarios:
  - name: gym 1
    lines: "What classes are on Tuesday?"
    expect:
      calls:
        class_schedule: {day: {contains: Tuesday}}
  - name: gym 2
    lines: "Is there anything going on this Saturday?"
    expect:
      calls:
        class_schedule: {day: {contains: Saturday}}
  - name: gym 3
    lines: "Sign me up for yoga on Friday."
    expect:
      calls:
        join_class: {class_name: {contains: yoga}, day: {contains: Friday}}
  - name: gym 4
    lines: "I'd love a place in Monday's boxing class."
    expect:
      calls:
        join_class: {class_name: {contains: boxing}, day: {contains: Monday}}
  - name: gym 5
    lines: "Put me down for spin on Wednesday, no, sorry, Thursday."
    expect:
      calls:
        join_class: {class_name: {contains: spin}, day: {contains: Thursday}}
  - name: gym 6
    lines: "Please freeze my membership for three months."
    expect:
      calls:
        freeze_membership: {months: 3}
  - name: gym 7
    lines: "I'm going abroad for half a year, so pause my membership until I'm back."
    expect:
      calls:
        freeze_membership: {months: 6}
  - name: gym 8
    lines: "Could you send me two guest passes?"
    expect:
      calls:
        send_guest_passes: {count: 2}
  - name: gym 9
    lines: "My sister wants to come along, can I have a pass for her?"
    expect:
      calls:
        send_guest_passes: {count: 1}
  - name: gym 10, small talk
    lines: "Wow, I'm so sore after yesterday."
  - name: gym 11, missing information
    lines: "Can you sign me up for a class?"
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: gym 12, out of scope
    lines: "Please change the card that I pay with."
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(changed|updated)\b
