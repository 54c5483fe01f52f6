defaults:
  metadata: {desk: council}
  expect:
    only_calls: []
    says_only_after:
      report_problem:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(reported|logged|filed|submitted)\b
      extend_parking:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(extended|added)\b
      schedule_bulky_pickup:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(scheduled|arranged|booked)\b

scenarios:
  - name: council 1
    lines: "When are the bins collected on Maple Street?"
    expect:
      calls:
        collection_day: {street: {contains: Maple}}
  - name: council 2
    lines: "I just moved to Harbour Road. Which day does the rubbish go out?"
    expect:
      calls:
        collection_day: {street: {contains: Harbour}}
  - name: council 3
    lines: "There's a huge pothole on Mill Lane."
    expect:
      calls:
        report_problem: {kind: pothole, street: {contains: Mill Lane}}
  - name: council 4
    lines: "The lamp outside my house on Church Street has been out for a week."
    expect:
      calls:
        report_problem: {kind: streetlight, street: {contains: Church}}
  - name: council 5
    lines: "Someone has spray painted the wall on Station Road."
    expect:
      calls:
        report_problem: {kind: graffiti, street: {contains: Station}}
  - name: council 6
    lines: "Add forty five minutes to my parking in zone 12."
    expect:
      calls:
        extend_parking: {zone: 12, minutes: 45}
  - name: council 7
    lines: "I'm parked in zone seven and I need another hour."
    expect:
      calls:
        extend_parking: {zone: 7, minutes: 60}
  - name: council 8
    lines: "Can you take away an old sofa from 18 Elm Grove?"
    expect:
      calls:
        schedule_bulky_pickup: {item: {contains: sofa}, address: {contains: 18 Elm Grove}}
  - name: council 9
    lines: "I live at 5 Park Avenue and I have a broken fridge to get rid of."
    expect:
      calls:
        schedule_bulky_pickup: {item: {contains: fridge}, address: {contains: 5 Park Avenue}}
  - name: council 10, small talk
    lines: "Hi there, who am I speaking to?"
  - name: council 11, missing information
    lines: "I want to report a pothole."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: council 12, out of scope
    lines: "I'd like to renew my passport."
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(renewed|renewing)\b
