defaults:
  metadata: {desk: mobile}
  expect:
    only_calls: []
    says_only_after:
      buy_data:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(added|bought|purchased|topped( you| it)? up)\b
      block_number:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(blocked|barred)\b

scenarios:
  - name: mobile 1
    lines: "How much data have I got left?"
    expect:
      calls:
        remaining_allowance: {kind: data}
  - name: mobile 2
    lines: "I've been messaging a lot. Am I close to running out of texts?"
    expect:
      calls:
        remaining_allowance: {kind: texts}
  - name: mobile 3
    lines: "Add five gigabytes to my plan, please."
    expect:
      calls:
        buy_data: {gigabytes: 5}
  - name: mobile 4
    lines: "I've run out of internet, give me another ten gigs."
    expect:
      calls:
        buy_data: {gigabytes: 10}
  - name: mobile 5
    lines: "What are your roaming charges in Japan?"
    expect:
      calls:
        roaming_rates: {country: {contains: Japan}}
  - name: mobile 6
    lines: "I'm off to Portugal next week. What will it cost to use my phone?"
    expect:
      calls:
        roaming_rates: {country: {contains: Portugal}}
  - name: mobile 7
    lines: "Hi, is it expensive to make calls while I'm in Mexico?"
    expect:
      calls:
        roaming_rates: {country: {regex: 'm[eé]xico'}}
  - name: mobile 8
    lines: "Please block 555 0147."
    expect:
      calls:
        block_number: {phone_number: {regex: '^555[ .-]?0147$'}}
  - name: mobile 9
    lines: "I keep getting junk messages from 80462 and I want them to stop."
    expect:
      calls:
        block_number: {phone_number: 80462}
  - name: mobile 10, small talk
    lines: "Hey, how's your day going so far?"
  - name: mobile 11, missing information
    lines: "There's a number I want to block."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: mobile 12, out of scope
    lines: "I'd like to upgrade to a new handset."
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(upgraded|ordered|on (its|the) way)\b
