defaults:
  metadata: {desk: school}
  expect:
    only_calls: []
    says_only_after:
      report_absence:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(recorded|reported|marked|logged|noted (\w+'s|the|his|her|their) absence)\b
      message_teacher:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(sent|passed|forwarded|delivered|messaged|notified)\b

scenarios:
  - name: school 1
    lines: "Oliver Grant has a fever, so he won't be in today."
    expect:
      calls:
        report_absence: {student: {contains: Oliver Grant}, reason: illness}
  - name: school 2
    lines: "Please mark Priya Shah absent, she has a dentist's appointment."
    expect:
      calls:
        report_absence: {student: {contains: Priya Shah}, reason: appointment}
  - name: school 3
    lines: "We're at a family wedding today, so Leo Costa is missing school."
    expect:
      calls:
        report_absence: {student: {contains: Leo Costa}, reason: family}
  - name: school 4
    lines: "What's for lunch on Wednesday?"
    expect:
      calls:
        lunch_menu: {day: {contains: Wednesday}}
  - name: school 5
    lines: "What are the kids eating on Monday, no, wait, Tuesday?"
    expect:
      calls:
        lunch_menu: {day: {regex: '^(?!.*Monday).*Tuesday'}}
  - name: school 6
    lines: "Tell Mrs Okafor that Sam forgot his glasses."
    expect:
      calls:
        message_teacher: {teacher: {contains: Okafor}, message: {contains: glasses}}
  - name: school 7
    lines: "Could you let Mr Dunn know the homework will be a day late?"
    expect:
      calls:
        message_teacher: {teacher: {contains: Dunn}, message: {contains: homework}}
  - name: school 8
    lines: "Where is bus fourteen?"
    expect:
      calls:
        locate_bus: {route: 14}
  - name: school 9
    lines: "We've been at the stop for ages and the number 6 still hasn't come."
    expect:
      calls:
        locate_bus: {route: 6}
  - name: school 10, small talk
    lines: "Lovely, thank you so much for your help."
  - name: school 11, missing information
    lines: "I'd like to leave a message for a teacher."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: school 12, out of scope
    lines: "Please sign my daughter up for the chess club."
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(signed( her| your daughter)? up|enrolled|registered|added)\b
