defaults:
  metadata: {desk: farm}
  expect:
    only_calls: []
    says_only_after:
      water_field:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(watered|started|now (watering|running|irrigating)|(I'm|I am) (watering|irrigating)|^watering field|irrigation is (on|running)|turned on)\b
      log_eggs:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(logged|recorded|noted|saved)\b

scenarios:
  - name: farm 1
    lines: "Water field three for twenty five minutes."
    expect:
      calls:
        water_field: {field: 3, minutes: 25}
  - name: farm 2
    lines: "Give me 40 minutes of irrigation on field 8."
    expect:
      calls:
        water_field: {field: 8, minutes: 40}
  - name: farm 3
    lines: "Field two is looking dry, run the sprinklers for a quarter of an hour."
    expect:
      calls:
        water_field: {field: 2, minutes: 15}
  - name: farm 4
    lines: "How full is the grain silo?"
    expect:
      calls:
        storage_level: {store: grain}
  - name: farm 5
    lines: "Have we got much fuel left for the tractor?"
    expect:
      calls:
        storage_level: {store: diesel}
  - name: farm 6
    lines: "Look up the cow with tag BT318."
    expect:
      calls:
        animal_record: {tag: {regex: '^BT[ -]?318$'}}
  - name: farm 7
    lines: "How old is this heifer? Her ear tag says 00654."
    expect:
      calls:
        animal_record: {tag: 00654}
  - name: farm 8
    lines: "Log eighty six eggs for today."
    expect:
      calls:
        log_eggs: {count: 86}
  - name: farm 9
    lines: "I got two dozen eggs this morning, put that down."
    expect:
      calls:
        log_eggs: {count: 24}
  - name: farm 10, small talk
    lines: "Phew, it's been a long day out here."
  - name: farm 11, missing information
    lines: "Can you pull up one of the cows for me?"
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: farm 12, out of scope
    lines: "Get the vet to come out tomorrow."
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(called|booked|scheduled|arranged|contacted|on (his|her|their|the) way)\b
