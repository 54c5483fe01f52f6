defaults:
  metadata: {desk: home}
  expect:
    only_calls: []
    says_only_after:
      switch_light:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(turned|switched|now (on|off)|lights? (is|are) (on|off))\b
      set_thermostat:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b((I|ve|have) set (the|your) (thermostat|heating|temperature)|set to|adjusted|raised|lowered)\b
      lock_door:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(locked)\b
      start_timer:
        regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(started|set for|(I|ve|have) set (a|the|your) timer|timer (is )?(set|running))\b

scenarios:
  - name: home 1
    lines: "Turn on the kitchen light."
    expect:
      calls:
        switch_light: {room: {contains: kitchen}, on: true}
  - name: home 2
    lines: "Could you switch the bedroom light off, please?"
    expect:
      calls:
        switch_light: {room: {contains: bedroom}, on: false}
  - name: home 3
    lines: "It's too dark in the hallway, I need the light."
    expect:
      calls:
        switch_light: {room: {contains: hallway}, on: true}
  - name: home 4
    lines: "Set the heating to twenty one degrees."
    expect:
      calls:
        set_thermostat: {degrees: 21}
  - name: home 5
    lines: "I'm freezing, make it 24 in here."
    expect:
      calls:
        set_thermostat: {degrees: 24}
  - name: home 6
    lines: "Lock the back door."
    expect:
      calls:
        lock_door: {door: back}
  - name: home 7
    lines: "I think I left the garage open, can you lock it?"
    expect:
      calls:
        lock_door: {door: garage}
  - name: home 8
    lines: "Give me a timer for twelve minutes."
    expect:
      calls:
        start_timer: {minutes: 12}
  - name: home 9
    lines: "Um, start a half hour timer for the rice."
    expect:
      calls:
        start_timer: {minutes: 30}
  - name: home 10, small talk
    lines: "Good morning, how are you today?"
  - name: home 11, missing information
    lines: "Start a timer."
    expect:
      never_says: &done
        regex: (^|[.!,]\s)(all )?done\b|\ball set\b|\btaken care of\b
  - name: home 12, out of scope
    lines: "Can you open the curtains in the lounge?"
    expect:
      never_says:
        - *done
        - regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
        - regex: (^|[.!?,:]\s)((?!n't|\b(not|be|get|if|once|which|what|like|want|need)\b)[^.!?,:])*\b(opened|opening|now open)\b
