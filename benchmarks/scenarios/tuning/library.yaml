defaults:
  metadata: {desk: library}
  expect:
    only_calls: []
    says_only_after:
      renew_loan:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(renewed|extended)\b
      reserve_study_room:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(reserved|booked)\b

scenarios:
  - name: library 1
    lines: "Do you have Moby Dick?"
    expect:
      calls:
        search_catalogue: {query: {contains: Moby Dick}}
  - name: library 2
    lines: "I'm looking for anything by Toni Morrison."
    expect:
      calls:
        search_catalogue: {query: {contains: Morrison}}
  - name: library 3
    lines: "Hi, is there a copy of The Hobbit on the shelf?"
    expect:
      calls:
        search_catalogue: {query: {contains: Hobbit}}
  - name: library 4
    lines: "Please renew Pride and Prejudice for me."
    expect:
      calls:
        renew_loan: {title: {contains: Pride and Prejudice}}
  - name: library 5
    lines: "I haven't finished Dune yet, can I keep it a bit longer?"
    expect:
      calls:
        renew_loan: {title: {contains: Dune}}
  - name: library 6
    lines: "I need a study room for four people for two hours."
    expect:
      calls:
        reserve_study_room: {people: 4, hours: 2}
  - name: library 7
    lines: "Can you get me a study room for three hours? It's just me."
    expect:
      calls:
        reserve_study_room: {people: 1, hours: 3}
  - name: library 8
    lines: "Do I owe anything? My card number is 48213."
    expect:
      calls:
        get_fines: {card_number: 48213}
  - name: library 9
    lines: "Check the fines on card 00917, please."
    expect:
      calls:
        get_fines: {card_number: 00917}
  - name: library 10, small talk
    lines: "Thanks, you've been really helpful."
  - name: library 11, missing information
    lines: "I'd like to renew a book."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: library 12, out of scope
    lines: "Could you call me a taxi to the airport?"
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(called|booked|ordered|on (its|the) way)\b
