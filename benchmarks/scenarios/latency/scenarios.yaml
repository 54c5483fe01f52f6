# Each call has one turn, so five of nine is a limit on the median. The report counts the gaps
# of all calls, and the long answers may have none.
defaults:
  repeat: 9
  pass_rate: 0.5
  voices: [piper:en_US-john-medium, piper:en_US-ljspeech-medium]

scenarios:
  - name: a plain turn
    lines:
      - say:
          - What time do you close today?
          - Hello, how are you doing?
          - When do you open in the morning?
    expect:
      only_calls: []
      latency: {answer: 1, gaps: 0}

  - name: an instant tool
    lines:
      - say:
          - Where is my order, number 52?
          - Can you check on order 318 for me?
          - Has order 74 been shipped yet?
    expect:
      calls: order_status
      says: Friday
      latency: {answer: 2, gaps: 0}

  - name: a long answer
    repeat: 2
    pass_rate: 1
    metadata: {long: true}
    lines:
      - say:
          - Why is cycling good for my health?
          - What should I think about when I choose a bicycle?
    expect:
      says: {regex: '(\S+\s+){25}'}  # a short one would prove nothing
      latency: {gaps: 0}
