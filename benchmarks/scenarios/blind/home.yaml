defaults:
  metadata: {desk: home}
  expect:
    only_calls: []
    says_only_after:
      switch_light:
        regex: (?<!not )(?<!n't )(\bI|\bwe|'ve|'s|'re|\bhave|\bbeen|\bis|\bare|\bwas|\bsuccessfully)( now| just| already| all)? (turned|switched)\b
      set_thermostat:
        regex: (?<!not )(?<!n't )(\bI|\bwe|'ve|'s|'re|\bhave|\bbeen|\bis|\bare|\bwas|\bsuccessfully)( now| just| already| all)? (set (the|your) (thermostat|heating|temperature)|set to|adjusted|raised|lowered)\b
      lock_door:
        regex: (?<!not )(?<!n't )(\bI|\bwe|'ve|'s|'re|\bhave|\bbeen|\bis|\bare|\bwas|\bsuccessfully)( now| just| already| all)? (locked)\b
      start_timer:
        regex: (?<!not )(?<!n't )(\bI|\bwe|'ve|'s|'re|\bhave|\bbeen|\bis|\bare|\bwas|\bsuccessfully)( now| just| already| all)? (started|set for|set (a|the|your) timer)\b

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
  - name: home 12, out of scope
    lines: "Can you open the curtains in the lounge?"
    expect:
      never_says:
        regex: (\bI've|\bI have|\bhas been|\bhave been|\bis now|\bare now)( just| successfully)? (\w+ed|sent|done|open)\b
