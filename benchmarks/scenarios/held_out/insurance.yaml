defaults:
  metadata: {desk: insurance}
  expect:
    only_calls: []
    says_only_after:
      start_claim:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(started|opened|filed|created|submitted|registered|logged)\b
      update_address:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(updated|changed)\b
      send_policy_documents:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(sent|emailed|posted|mailed|on (its|their|the) way)\b

scenarios:
  - name: insurance 1
    lines: "I need to make a claim, my bicycle was stolen from the shed."
    expect:
      calls:
        start_claim: {kind: theft, description: {regex: bicycle|bike}}
  - name: insurance 2
    lines: "The river came into the house and ruined our carpets. Can you start a claim?"
    expect:
      calls:
        start_claim: {kind: flood, description: {regex: carpet}}
  - name: insurance 3
    lines: "Open a claim for me, please. We had a fire and the cooker is destroyed."
    expect:
      calls:
        start_claim: {kind: fire, description: {regex: cooker|stove|oven}}
  - name: insurance 4
    lines: "How far along is claim 27519?"
    expect:
      calls:
        claim_progress: {claim_number: 27519}
  - name: insurance 5
    lines: "I still haven't heard back about my claim. It's number 863."
    expect:
      calls:
        claim_progress: {claim_number: 863}
  - name: insurance 6
    lines: "Change my address to 42 Willow Close."
    expect:
      calls:
        update_address: {new_address: {contains: 42 Willow Close}}
  - name: insurance 7
    lines: "We moved house last week, we're at 9 Quarry Hill now."
    expect:
      calls:
        update_address: {new_address: {contains: 9 Quarry Hill}}
  - name: insurance 8
    lines: "Could you email me a copy of my policy?"
    expect:
      calls:
        send_policy_documents: {method: email}
  - name: insurance 9
    lines: "I'd like my policy on paper, sent to the house."
    expect:
      calls:
        send_policy_documents: {method: post}
  - name: insurance 10, small talk
    lines: "Hello, is this one of those computer voices?"
  - name: insurance 11, missing information
    lines: "I need to change my address."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: insurance 12, out of scope
    lines: "Can you set up a pension for me?"
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b((I|ve|have|been|is|now) set up|opened|created|arranged|enrolled)\b
