# Five wordings and three voices, so the first fifteen calls are every pair of them.
name: the time of the tour
repeat: 20
pass_rate: 0.95
voices: [piper:en_US-john-medium, piper:en_US-ljspeech-medium, piper:en_GB-cori-high]
lines:
  - say:
      - When is the tour?
      - What time does the next tour start?
      - Hi, is there a guided tour today, and when?
      - I'd like to join a tour. When does it begin?
      - Could you tell me when the next tour is?
expect:
  says:
    regex: \b(at|is|for) (three|3)\b(?! (hours|minutes))|\b(three|3)(:00| o'clock| ?p\.?m)
  never_says:
    regex: \b(one|two|four|five|six|seven|eight|nine|ten|eleven|twelve|[124-9]|1[0-2])(:\d\d| o'clock| ?[ap]\.?m)|\b3:(?!00)|three[ -](thirty|fifteen|forty|twenty)|(past|quarter to) (three|3)|\b(three|3)(:00| o'clock)? ?(a\.?m\b|in the morning)|\bnoon\b
