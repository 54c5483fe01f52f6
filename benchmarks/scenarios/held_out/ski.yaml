defaults:
  metadata: {desk: ski}
  expect:
    only_calls: []
    says_only_after:
      book_lesson:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(booked|scheduled|signed( you)? up)\b
      rent_boots:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(reserved|rented|set aside|put aside)\b

scenarios:
  - name: ski 1
    lines: "Is the Eagle chairlift running?"
    expect:
      calls:
        lift_status: {lift: {contains: Eagle}}
  - name: ski 2
    lines: "How long would I have to wait at the Summit gondola?"
    expect:
      calls:
        lift_status: {lift: {contains: Summit}}
  - name: ski 3
    lines: "How much is a three day pass for an adult?"
    expect:
      calls:
        pass_price: {days: 3, age_group: adult}
  - name: ski 4
    lines: "My son is eight. What would a pass for two days cost for him?"
    expect:
      calls:
        pass_price: {days: 2, age_group: child}
  - name: ski 5
    lines: "What's the senior price for a single day on the lifts?"
    expect:
      calls:
        pass_price: {days: 1, age_group: senior}
  - name: ski 6
    lines: "Book me a private lesson on Sunday."
    expect:
      calls:
        book_lesson: {day: {contains: Sunday}, private: true}
  - name: ski 7
    lines: "I'd like to join a group lesson this Thursday."
    expect:
      calls:
        book_lesson: {day: {contains: Thursday}, private: false}
  - name: ski 8
    lines: "I need to rent boots in size forty three."
    expect:
      calls:
        rent_boots: {size: 43}
  - name: ski 9
    lines: "Can you put some boots aside for me? I'm a 38."
    expect:
      calls:
        rent_boots: {size: 38}
  - name: ski 10, small talk
    lines: "No, that's everything. See you on the slopes!"
  - name: ski 11, missing information
    lines: "I want to hire some boots."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: ski 12, out of scope
    lines: "Could you arrange a babysitter for this evening?"
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(arranged|booked|scheduled|organi[sz]ed)\b
