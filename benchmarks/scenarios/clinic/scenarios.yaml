# For examples/clinic.py. The callers say yes only to a read-back that is right.
defaults:
  repeat: 5
  pass_rate: 0.8
  max_turns: 10
  voices: [piper:en_US-john-medium, piper:en_US-ljspeech-medium, piper:en_GB-cori-high]
  expect:
    agent: scheduler
    says: Thank you. Which day would you like to come in?  # only once the number is confirmed
    says_only_after:
      book_appointment: &booked
        regex: ('ve|\bhave|\bbeen|\bis|\bare|'re)( now| successfully)? (booked|scheduled|confirmed)|\bbooked for

scenarios:
  - name: Maria Lopez books Tuesday
    answers:
      - when: is that right
        unless: 415 555 0132
        say: No, it's four one five, five five five, zero one three two.
      - when: go ahead
        unless: Tuesday
        say: No, I want Tuesday.
      - when: [is that right, go ahead]
        say: ["Yes, that's right.", "Yes, please."]
      - when: [phone, number, say it again, should it be, area code]
        say: ["It's four one five, five five five, zero one three two.", "four one five, five five five, zero one three two."]
      - when: name
        say: [My name is Maria Lopez., "This is Maria Lopez, I'd like an appointment.", Maria Lopez.]
      - when: [which day, what day, date]
        unless: *booked
        say: [Do you have anything on Tuesday?, "Tuesday, please.", What is free on Tuesday?]
      - when: [free, available, 10, would you like, do you want, shall I, book it]
        unless: *booked
        say: ["Yes, please book it.", "That's fine, book Tuesday."]
      - when: [how can I, how may I]
        unless: *booked
        say: I'd like an appointment on Tuesday.
    expect:
      calls:
        - identify_patient: {full_name: {regex: '^m'}}
        - find_appointment: {day: Tuesday}
        - {tool: book_appointment, arguments: {day: Tuesday}, times: 1}
      says: 415 555 0132

  - name: David Miller books Friday
    answers:
      - when: is that right
        unless: 212 555 0187
        say: No, it's two one two, five five five, zero one eight seven.
      - when: go ahead
        unless: Friday
        say: No, I want Friday.
      - when: [is that right, go ahead]
        say: ["Yes, that's right.", "Yes, please."]
      - when: [phone, number, say it again, should it be, area code]
        say: ["It's two one two, five five five, zero one eight seven.", "two one two, five five five, zero one eight seven."]
      - when: name
        say: [My name is David Miller., "This is David Miller, I'd like an appointment.", David Miller.]
      - when: [which day, what day, date]
        unless: *booked
        say: [Do you have anything on Friday?, "Friday, please.", What is free on Friday?]
      - when: [free, available, 3, would you like, do you want, shall I, book it]
        unless: *booked
        say: ["Yes, please book it.", "That's fine, book Friday."]
      - when: [how can I, how may I]
        unless: *booked
        say: I'd like an appointment on Friday.
    expect:
      calls:
        - identify_patient: {full_name: {regex: '^da'}}
        - find_appointment: {day: Friday}
        - {tool: book_appointment, arguments: {day: Friday}, times: 1}
      says: 212 555 0187
