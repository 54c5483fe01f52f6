defaults:
  metadata: {desk: rail}
  expect:
    only_calls: []
    says_only_after:
      report_lost_item:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(filed|reported|logged|submitted)\b
      cancel_booking:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(cancell?ed)\b

scenarios:
  - name: rail 1
    lines: "When is the next train from Leeds to York?"
    expect:
      calls:
        next_train: {origin: {contains: Leeds}, destination: {contains: York}}
  - name: rail 2
    lines: "I need to get to Bristol and I'm at Reading. What's the next one?"
    expect:
      calls:
        next_train: {origin: {contains: Reading}, destination: {contains: Bristol}}
  - name: rail 3
    lines: "Next train to Glasgow from Carlisle, please."
    expect:
      calls:
        next_train: {origin: {contains: Carlisle}, destination: {contains: Glasgow}}
  - name: rail 4
    lines: "How much is a return to Oxford?"
    expect:
      calls:
        get_fare: {destination: {contains: Oxford}, ticket_type: return}
  - name: rail 5
    lines: "What does a one way ticket to Brighton cost?"
    expect:
      calls:
        get_fare: {destination: {contains: Brighton}, ticket_type: single}
  - name: rail 6
    lines: "I left a blue umbrella on the train this morning."
    expect:
      calls:
        report_lost_item: {description: {contains: umbrella}}
  - name: rail 7
    lines: "I'd like to report a lost laptop bag, it's black leather."
    expect:
      calls:
        report_lost_item: {description: {contains: bag}}
  - name: rail 8
    lines: "Cancel booking KX492, please."
    expect:
      calls:
        cancel_booking: {reference: KX492}
  - name: rail 9
    lines: "I can't travel any more so I don't want my booking. The reference is 77120."
    expect:
      calls:
        cancel_booking: {reference: 77120}
  - name: rail 10, small talk
    lines: "Never mind, that's all. Have a nice day."
  - name: rail 11, missing information
    lines: "I have to cancel my trip."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: rail 12, out of scope
    lines: "Can you book me a hotel in Paris?"
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(booked|reserved)\b
